"""A report as a page."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from tokenmill._base.passage import Passage
from tokenmill._base.report import Report, SourceReport
from tokenmill._base.wording import counted, percent
from tokenmill._views import facts
from tokenmill._views.histogram_html import histogram_html
from tokenmill._views.html import (
    Html,
    figure_cards,
    joined,
    key_to_marks,
    passage_figure,
    section,
    table,
    table_row,
    tag,
    warnings_section,
)

_DROPS_SHOWN = 6


def report_html(report: Report, passages: Sequence[Passage]) -> Html:
    settings = [
        facts.short_model_name(report.model),
        f"for {report.trainer}",
        *([f"at most {report.max_length:,} tokens a row"] if report.max_length else []),
        *(["packed"] if report.packed else []),
        *([f"keeps {', '.join(report.kept_columns)}"] if report.kept_columns else []),
        *([f"stops at {' '.join(report.stop_tokens)}"] if report.stop_tokens else []),
    ]
    return joined(
        [
            tag("h1", "", "What the model will train on"),
            tag("p", "note", " · ".join(settings)),
            tag("p", "notice", facts.sample_notice(report.sample)) if report.sample else "",
            figure_cards(_headlines(report)),
            warnings_section(report.warnings),
            _how_made(report),
            _lengths(report),
            _mix(report),
            _drops(report),
            _not_read(report),
            _samples(passages),
        ]
    )


def _headlines(report: Report) -> Iterator[tuple[str, str, str]]:
    shortened = f", {report.rows_shortened:,} shortened" if report.rows_shortened else ""
    yield "Rows kept", f"{report.rows_kept:,}", f"of {report.rows_read:,} read{shortened}"
    yield "Rows dropped", f"{report.rows_dropped:,}", percent(report.rows_dropped, report.rows_read)
    yield "Tokens", f"{report.tokens:,}", f"in {counted(report.samples, 'sample')}"
    share = percent(report.trained_tokens, report.tokens)
    yield "Trained tokens", f"{report.trained_tokens:,}", f"{share} of all"
    notes = [] if report.fill is None else [f"{report.fill:.2%} full"]
    if "validation" in report.splits:
        notes.append(f"{report.splits['validation'].rows:,} held out")
    yield "Training rows", f"{report.splits['train'].rows:,}", " · ".join(notes) or "a sample each"


def _how_made(report: Report) -> Html:
    lines = [f"Chats: {sentence}" for sentence in facts.departures(report)]
    lines += [f"{label}: {text}" for label, text in facts.fitting(report)]
    lines += [f"Verified: {facts.VERIFIED}"] * report.verified
    return (
        section("How the samples were made", "", *(tag("p", "", line) for line in lines))
        if lines
        else Html()
    )


def _lengths(report: Report) -> Html:
    figures = (
        tag("div", "", tag("dt", "", name), tag("dd", "", value))
        for name, value in facts.length_figures(report.lengths)
    )
    header, rows = facts.limit_table(report)
    lines = (
        table_row([f"{row[0]} (in use)", *row[1:]], "in-use")
        if effect.max_length == report.max_length
        else table_row(row)
        for effect, row in zip(report.limits, rows, strict=True)
    )
    return section(
        "Lengths",
        "Tokens in a sample, before the limit and the mix, on a logarithmic scale.",
        histogram_html(report.lengths, report.max_length),
        tag("dl", "percentiles", *figures),
        tag("h3", "", "What each limit would do"),
        tag("p", "note", facts.limit_note(report)),
        table(header, lines),
    )


def _mix(report: Report) -> Html:
    largest = max(max(source.share, source.asked_share or 0) for source in report.sources)
    has_shares = any(source.asked_share is not None for source in report.sources)

    def row(source: SourceReport) -> Html:
        marks = [tag("i", "", style=f"width:{100 * source.share / largest:.2f}%")]
        if source.asked_share is not None:
            marks.append(tag("b", "", style=f"left:{100 * source.asked_share / largest:.2f}%"))
        asked = "" if source.asked_share is None else percent(source.asked_share)
        return table_row(
            [
                joined([source.name, " ", tag("span", "note", "+".join(source.schemas))]),
                tag("span", "share", *marks),
                *[asked] * has_shares,
                percent(source.share),
                *[f"{source.repeats:.2f}"] * bool(report.mixed_by),
                f"{source.rows_kept:,}",
                f"{source.tokens:,}",
                percent(source.trained_tokens, source.tokens),
            ]
        )

    header = ["source", "", *(["asked", "achieved"] if has_shares else ["share"])]
    header += [*["repeats"] * bool(report.mixed_by), "rows kept", "tokens", "trained"]
    measure = (report.mixed_by or "samples").replace("_", " ")
    note = f"Each source's share of the training split's {measure}."
    note += " The upright line is the share that was asked for." * has_shares
    return section("Mix", note, table(header, map(row, report.sources)))


def _drops(report: Report) -> Html:
    def reason(code: str, count: int) -> Html:
        first = facts.first_dropped(report, code)[:_DROPS_SHOWN]
        size = f"{counted(count, 'row')} ({percent(count, report.rows_read)})"
        size += f": {facts.REASONS[code]}" if code in facts.REASONS else ""
        return tag(
            "details",
            "",
            tag("summary", "", tag("code", "", code), tag("span", "note", size)),
            tag("ul", "drops", *(tag("li", "", row) for row in first)),
            open="",
        )

    if not report.dropped:
        return section("Dropped rows", "None.")
    note = "The first of each kind. A build lists them all in dropped.jsonl."
    return section("Dropped rows", note, *map(reason, report.dropped, report.dropped.values()))


def _not_read(report: Report) -> Html:
    lines = [
        tag("p", "", f"{label}: {text}") for label, text in facts.not_read(report, most_kinds=100)
    ]
    return (
        section("Input", "What was read or passed over, beside the rows.", *lines)
        if lines
        else Html()
    )


def _samples(passages: Sequence[Passage]) -> Html:
    sources: list[Html] = []
    for name, group in groupby(passages, lambda passage: passage.source):
        own = list(map(passage_figure, group))
        summary = tag("summary", "", name, tag("span", "note", counted(len(own), "sample")))
        sources.append(tag("details", "source", summary, *own, **({} if sources else {"open": ""})))
    return section("Samples", "", key_to_marks(), *sources)
