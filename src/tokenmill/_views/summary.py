"""The summary that `tokenmill build` prints at its end."""

from collections.abc import Sequence

from tokenmill._base.report import Report, ReportWarning, SourceReport
from tokenmill._base.wording import counted, inside, percent
from tokenmill._views.facts import VERIFIED, departures, fitting, kept_columns, not_read
from tokenmill._views.terminal import Terminal, in_columns, one_line


def summary(
    report: Report, output: str, seconds: float, blocks: int, reused: int, terminal: Terminal
) -> list[str]:
    heading = terminal.styled(f"Built {output} in {seconds:.1f} s", "bold")
    if reused:
        heading += f", reusing {reused:,} of {counted(blocks, 'block')}"
    return [heading, *figure_lines(report, output, terminal)]


def figure_lines(report: Report, output: str | None, terminal: Terminal) -> list[str]:
    facts = [
        ("Rows", _rows(report, output)),
        *not_read(report),
        ("Tokens", _tokens(report)),
        *((name.capitalize(), _split(report, name)) for name in report.splits),
        *(("Chats", sentence) for sentence in departures(report)),
        *fitting(report),
        ("Model", _model(report)),
    ]
    if report.kept_columns:
        facts.append(("Columns", kept_columns(report)))
    if report.verified:
        facts.append(("Verified", VERIFIED))
    if report.added_tokens:
        size = f"resize the model's embeddings to {report.vocabulary_size}"
        facts.append(("Added", f"{' '.join(report.added_tokens)}: {size}"))
    if output:
        facts.append(("Report", inside(output, "report.html")))
    lines = labelled_lines(facts, terminal)
    if len(report.sources) > 1:
        header, *sources = _source_table(report)
        lines += ["", f"  {terminal.styled(header, 'dim')}", *(f"  {line}" for line in sources)]
    return lines


def labelled_lines(facts: Sequence[tuple[str, str]], terminal: Terminal) -> list[str]:
    width = max(len(label) for label, _ in facts) + 2
    return [
        f"  {terminal.styled(label.ljust(width), 'dim')}"
        + terminal.wrapped(one_line(text), width + 2, width + 2)
        for label, text in facts
    ]


def warning_lines(warnings: Sequence[ReportWarning], terminal: Terminal) -> list[str]:
    def text(warning: ReportWarning) -> str:
        first = f" First: {', '.join(warning.first)}" if warning.first else ""
        return one_line(warning.message + first)

    return [
        f"{terminal.styled('warning:', 'yellow')} " + terminal.wrapped(text(warning), 9, 2)
        for warning in warnings
    ]


def trainer_lines(report: Report, terminal: Terminal) -> list[str]:
    heading = terminal.styled(f"To train with {report.trainer}:", "bold")
    return [heading, *(f"  {terminal.styled(line)}" for line in report.trainer_settings)]


def _rows(report: Report, output: str | None) -> str:
    schemas = dict.fromkeys(name for source in report.sources for name in source.schemas)
    parts = [f"{report.rows_read:,} read ({', '.join(schemas)})", f"{report.rows_kept:,} kept"]
    if report.rows_shortened:
        parts.append(f"{report.rows_shortened:,} shortened")
    if report.rows_dropped:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in report.dropped.items())
        listed = f": see {inside(output, 'dropped.jsonl')}" if output else ""
        parts.append(f"{report.rows_dropped:,} dropped ({reasons}){listed}")
    return ", ".join(parts)


def _tokens(report: Report) -> str:
    share = percent(report.trained_tokens, report.tokens)
    samples = counted(report.samples, "sample")
    return f"{report.tokens:,} in {samples}, {report.trained_tokens:,} trained ({share})"


def _split(report: Report, name: str) -> str:
    split = report.splits[name]
    rows = counted(split.rows, "row")
    if report.fill is None or report.max_length is None:
        return rows
    fill = split.tokens / split.rows / report.max_length
    text = f"{rows} of {report.max_length:,}, {fill:.2%} full"
    return text + (f" (the fewest possible is {split.fewest_rows:,})" if split.fewest_rows else "")


def _model(report: Report) -> str:
    stops = f"stops at {' '.join(report.stop_tokens)}; " if report.stop_tokens else ""
    return f"{stops}encoded by {report.encoder}"


def _source_table(report: Report) -> list[str]:
    def cells(source: SourceReport) -> list[str]:
        figures = [f"{n:,}" for n in (source.rows_kept, source.rows_dropped, source.tokens)]
        asked = "" if source.asked_share is None else f"{source.asked_share:.1%}"
        mix = [asked, f"{source.share:.1%}", f"{source.repeats:.2f}"] if report.mixed_by else []
        return [source.name, "+".join(source.schemas), *figures, *mix]

    header = ["source", "shape", "kept", "dropped", "tokens"]
    header += ["asked", f"of {report.mixed_by}", "repeats"] if report.mixed_by else []
    columns = [c for c in zip(header, *map(cells, report.sources), strict=True) if any(c[1:])]
    return in_columns(list(zip(*columns, strict=True)), 2)
