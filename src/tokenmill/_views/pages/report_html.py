"""A report as a page."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import PurePath

from tokenmill._base.passage import Passage
from tokenmill._base.report import Report, SourceReport
from tokenmill._base.wording import counted, percent
from tokenmill._views import facts
from tokenmill._views.html import (
    Html,
    figure_cards,
    joined,
    key_to_marks,
    passage_figure,
    preformatted,
    section,
    table,
    table_row,
    tag,
    warnings_section,
)
from tokenmill._views.pages.histogram_html import histogram_html
from tokenmill._views.pages.mix_html import mix_section
from tokenmill._views.pages.tokens_html import tokens_section
from tokenmill._views.summary import summary_facts

# Where more files than this have rows dropped for one reason, only one row of each is shown.
_MOST_FILES_IN_FULL = 4
_SPLIT_HEADINGS = {
    "train": "Train: what the model will train on",
    "validation": "Validation: held out, and used only to measure the loss",
}


def report_title(report: Report, output: str | None) -> str:
    """What differs most between reports comes first, since a tab shows only the start."""
    folder = (PurePath(output).name or output) if output else "check"
    return " · ".join([f"{folder}: {_data_name(report)}", *_settings(report), "tokenmill"])


def report_html(
    report: Report, passages: Sequence[Passage], output: str | None, *, has_links: bool
) -> Html:
    """Make the page.

    A check has no `output`. Only a page that is stored in the output can link to its files.
    """
    where = f"written to {output}" if output else "a check: no dataset was written"
    return joined(
        [
            tag("h1", "", _data_name(report)),
            tag("p", "note", " · ".join([*_settings(report), where])),
            tag("p", "notice", facts.sample_notice(report.sample)) if report.sample else "",
            _verdict(report),
            figure_cards(_headlines(report)),
            warnings_section(report.warnings),
            _summary(report),
            tokens_section(report),
            _training(report, output),
            _lengths(report),
            mix_section(report),
            _drops(report, output, has_links),
            _samples(report, passages),
        ]
    )


def _data_name(report: Report) -> str:
    first, *others = (source.name for source in report.sources)
    name = PurePath(first).name or first
    return f"{name} and {counted(len(others), 'other source')}" if others else name


def _settings(report: Report) -> list[str]:
    return [
        facts.short_model_name(report.model),
        f"for {report.trainer}",
        *([f"at most {report.max_length:,} tokens a sample"] if report.max_length else []),
        *(["packed"] if report.packed else []),
    ]


def _verdict(report: Report) -> Html:
    is_ready, heading, text = facts.verdict(report)
    return tag("p", "verdict ready" if is_ready else "verdict", tag("b", "", heading), text)


def _headlines(report: Report) -> Iterator[tuple[str, str, str]]:
    if (answers := report.answers).read:
        share = percent(answers.trained, answers.read)
        yield "Answers kept", share, f"{answers.trained:,} of {answers.read:,}"
    kept = f"{report.trained_tokens:,}, in {counted(report.tokens, 'token')}"
    yield "Trained tokens kept", percent(report.trained_token_share or 0), kept
    rows = f"{facts.row_unit(report).capitalize()}s"
    shortened = f", {report.rows_shortened:,} shortened" if report.rows_shortened else ""
    yield f"{rows} kept", f"{report.rows_kept:,}", f"of {report.rows_read:,} read{shortened}"
    for name, split in report.splits.items():
        origin = counted(split.input_rows, "input row")
        origin = f"from {origin}" if name == "train" else f"{origin} held out"
        label = f"{name.capitalize()} {facts.sample_unit(report)}s"
        yield label, f"{split.samples:,}", facts.ratings(split) or origin


def _summary(report: Report) -> Html:
    lines = (
        joined([tag("dt", "", label), tag("dd", "", text)])
        for label, text in summary_facts(report, None, most_kinds=100)
    )
    return section("Summary", "", tag("dl", "facts", *lines))


def _training(report: Report, output: str | None) -> Html:
    note = f"The lines for {report.trainer}" + ("." if output else ", once the data is built.")
    note += " One click selects them all."
    added = f"You added {facts.added_tokens(report)} before you train."
    return section(
        "How to train",
        note,
        tag("p", "notice", added) if report.added_tokens else "",
        preformatted("to-copy", "\n".join(report.trainer_script)),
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
    steps = "the limit, the split" if len(report.splits) > 1 else "the limit"
    return section(
        "Lengths",
        f"{facts.what_is_measured(report)}, before {steps} and the mix, on a logarithmic scale.",
        histogram_html(report),
        tag("dl", "percentiles", *figures),
        tag("h3", "", "What each limit would do"),
        tag("p", "note", facts.limit_note(report)),
        table(header, lines),
    )


def _drops(report: Report, output: str | None, has_links: bool) -> Html:
    def file(name: str) -> str:
        return tag("a", "", name, href=name) if has_links else name

    heading, lists = f"Dropped {facts.row_unit(report)}s", "The build" if output else "A build"
    note = ["None."]
    if report.dropped:
        note = [f"The first for each reason and file. {lists} lists them all in "]
        note += [file("dropped.jsonl"), "."]
    if report.answers_listed:
        note += [f" {lists} lists the answers that were left untrained in "]
        note += [file("dropped_answers.jsonl"), "."]
    return section(heading, joined(note), *(_drops_for(report, code) for code in report.dropped))


def _drops_for(report: Report, reason: str) -> Html:
    sources = [source for source in report.sources if reason in source.dropped]
    files = sum(len(source.dropped_by_file[reason]) for source in sources)
    most = None if files <= _MOST_FILES_IN_FULL else 1

    def lines(source: SourceReport) -> Iterator[Html]:
        for file in source.dropped_by_file[reason]:
            yield from (tag("li", "", row) for row in file.first[:most])
            if more := file.rows - len(file.first[:most]):
                yield tag("li", "note", f"and {more:,} more in that file")
        if more := source.dropped[reason] - sum(f.rows for f in source.dropped_by_file[reason]):
            yield tag("li", "note", f"and {more:,} in other files of ", tag("bdi", "", source.name))

    size = facts.rows_and_share(report, report.dropped[reason])
    size += f": {facts.REASONS[reason]}" if reason in facts.REASONS else ""
    return tag(
        "details",
        "",
        tag("summary", "", tag("code", "", reason), tag("span", "note", size)),
        tag("ul", "drops", *(line for source in sources for line in lines(source))),
        open="",
    )


def _samples(report: Report, passages: Sequence[Passage]) -> Html:
    notes = [key_to_marks(passages)]
    if any(passage.is_part for passage in passages):
        notes.append(tag("p", "note", _why_several_samples(report)))
    splits = (
        tag(
            "div",
            "",
            tag("h3", "", _SPLIT_HEADINGS[split]),
            *_by_source(report, list(own)),
            id=split,
        )
        for split, own in groupby(passages, lambda passage: passage.split)
    )
    return section("Samples", "", *notes, *splits)


def _why_several_samples(report: Report) -> str:
    text = "Where one input row became several samples, the caption numbers them."
    if report.departures.get("history_split"):
        text += (
            " The template removes text from earlier answers once later turns follow, so such an "
            "answer is trained in a sample of its own, and is only context in the later ones."
        )
    if report.max_length and report.lengths.longest > report.max_length:
        text += " A row over the limit may be cut into pieces or windows, as --overflow says."
    return text


def _by_source(report: Report, passages: Sequence[Passage]) -> Iterator[Html]:
    """Return the passages of one split. Only the first source's start open."""
    for at, (name, group) in enumerate(groupby(passages, lambda passage: passage.source)):
        figures = list(map(passage_figure, group))
        count = len(figures) // 2 if report.kind == "pairs" else len(figures)
        shown = tag("span", "note", f"{counted(count, facts.sample_unit(report))} shown")
        summary = tag("summary", "", tag("bdi", "", name), shown)
        yield tag("details", "source", summary, *figures, **({} if at else {"open": ""}))
