"""Where each source's tokens go, and the tools that it calls most."""

from tokenmill._base.report import Report, SourceReport
from tokenmill._base.tokens import PARTS
from tokenmill._base.wording import percent
from tokenmill._views.html import Html, section, tag

_MOST_TOOLS = 6


def tokens_section(report: Report) -> Html:
    sources = (_source(own, len(report.sources) > 1) for own in report.sources if own.tokens)
    note = "The tokens that were written, by the part of the chat that they belong to."
    return section("Where the tokens go", note, *sources)


def _source(source: SourceReport, has_name: bool) -> Html:
    counts = {
        part: count for part in (*PARTS[1:], PARTS[0]) if (count := source.tokens_by_part[part])
    }
    bar = (tag("i", part, style=f"flex:{count}") for part, count in counts.items())
    legend = (
        tag("li", part, f"{part.replace('_', ' ')} ", tag("b", "", percent(count, source.tokens)))
        for part, count in counts.items()
    )
    name = tag("h3", "", tag("bdi", "", source.name)) if has_name else ""
    parts = tag("div", "", tag("div", "stack", *bar), tag("ul", "parts", *legend))
    tools = (
        tag("tr", "", tag("td", "", tag("bdi", "", tool)), tag("td", "", f"{calls:,}"))
        for tool, calls in list(source.tool_calls.items())[:_MOST_TOOLS]
    )
    head = tag("tr", "", tag("th", "", "most called tools"), tag("th", "", "calls"))
    called = tag("table", "", head, *tools) if source.tool_calls else ""
    return tag("div", "", name, tag("div", "breakdown", parts, called))
