"""An audit, for the terminal and as a page."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tokenmill._base.wording import counted, percent
from tokenmill._views import facts, html
from tokenmill._views.check import sample_lines
from tokenmill._views.summary import labelled_lines
from tokenmill._views.terminal import Terminal

if TYPE_CHECKING:
    from tokenmill._inspect.audit import Audit


def audit_lines(audit: "Audit", seconds: float, terminal: Terminal) -> Iterator[str]:
    yield terminal.styled(f"Audited {counted(audit.rows_read, 'row')} in {seconds:.1f} s", "bold")
    if audit.sample:
        yield terminal.wrapped(facts.sample_notice(audit.sample, "the data"), 0, 0, "yellow")
    share = percent(audit.trained_tokens, audit.tokens)
    faults = ", ".join(f"{w.code} in {counted(w.count, 'row')}" for w in audit.warnings)
    figures = [
        ("Columns", ", ".join(audit.columns)),
        ("Tokens", f"{audit.tokens:,}, {audit.trained_tokens:,} trained ({share})"),
        ("Faults", faults or "none found"),
        *(("Note", note) for note in audit.notes),
    ]
    yield from labelled_lines(figures, terminal)
    yield ""
    first = audit._passages[0]
    heading = f"The first with {first.source}" if first.source else "The first sample"
    yield from sample_lines(first, heading, terminal)


def audit_html(audit: "Audit") -> html.Html:
    notices = [facts.sample_notice(audit.sample, "the data")] if audit.sample else []
    share = percent(audit.trained_tokens, audit.tokens)
    figures = [
        ("Rows", f"{audit.rows_read:,}", ", ".join(audit.columns)),
        ("Tokens", f"{audit.tokens:,}", "padding not counted"),
        ("Trained tokens", f"{audit.trained_tokens:,}", f"{share} of all"),
        ("Kinds of fault", str(len(audit.warnings)), "" if audit.warnings else "none found"),
    ]
    samples = (
        part
        for passage in audit._passages
        for part in (
            html.tag("h3", "", passage.source or "The first"),
            html.passage_figure(passage),
        )
    )
    return html.joined(
        [
            html.tag("h1", "", "Audit of tokenized data"),
            html.tag("p", "note", facts.short_model_name(audit.model)),
            *(html.tag("p", "notice", notice) for notice in (*notices, *audit.notes)),
            html.figure_cards(figures),
            html.warnings_section(audit.warnings),
            html.section("Samples", "", html.key_to_marks(), *samples),
        ]
    )
