"""The summary that `tokenmill build` prints at its end."""

import shlex
from collections.abc import Mapping, Sequence

from tokenmill._base.report import Report, ReportWarning, SourceReport, SplitReport
from tokenmill._base.wording import counted, inside, percent
from tokenmill._views import facts
from tokenmill._views.terminal import Terminal, in_columns, one_line

_PAIRS_FOR = {
    "trl": "TRL's DPOTrainer. Its RewardTrainer would miss the prompts: use --trainer trl-reward.",
    "trl-reward": "TRL's RewardTrainer. For its DPOTrainer, use --trainer trl.",
}


def summary(
    report: Report, output: str, seconds: float, blocks: int, reused: int, terminal: Terminal
) -> list[str]:
    heading = terminal.styled(f"Built {output} in {seconds:.1f} s", "bold")
    if reused:
        heading += f", reusing {reused:,} of {counted(blocks, 'block')}"
    return [heading, *figure_lines(report, output, terminal)]


def export_summary(
    report: Report, files: Mapping[str, str], folder: str, seconds: float, terminal: Terminal
) -> list[str]:
    unit = facts.row_unit(report)
    lines = [
        (f"{unit.capitalize()}s", _rows(report, folder)),
        *facts.not_read(report, 8),
        *facts.answers(report, folder),
        *facts.redacted(report, folder, 8),
        *(
            (name.capitalize(), f"{counted(split.rows, unit)} in {files[name]}")
            for name, split in report.splits.items()
        ),
        *(("Note", facts.cause_and_remedy(note.message)[0]) for note in report.notes),
    ]
    heading = terminal.styled(f"Exported {files['train']} in {seconds:.1f} s", "bold")
    return [heading, *labelled_lines(lines, terminal)]


def figure_lines(report: Report, output: str | None, terminal: Terminal) -> list[str]:
    lines = labelled_lines(summary_facts(report, output), terminal)
    if len(report.sources) > 1:
        header, *sources = _source_table(report)
        lines += ["", f"  {terminal.styled(header, 'dim')}", *(f"  {line}" for line in sources)]
    return lines


def summary_facts(report: Report, output: str | None, most_kinds: int = 8) -> list[tuple[str, str]]:
    """Return a label and a text for each line. The page shows the same lines."""
    lines = [
        (f"{facts.row_unit(report).capitalize()}s", _rows(report, output)),
        *facts.not_read(report, most_kinds),
        *facts.answers(report, output),
        *facts.redacted(report, output, most_kinds),
        ("Tokens", _tokens(report)),
        *((name.capitalize(), _split(report, split)) for name, split in report.splits.items()),
        *(("Chats", sentence) for sentence in facts.departures(report)),
        *facts.trees(report),
        *facts.fitting(report),
        *facts.unused_shares(report),
        *(("Note", facts.cause_and_remedy(note.message)[0]) for note in report.notes),
        ("Model", _model(report)),
    ]
    if report.kind == "pairs":
        lines.append(("For", _PAIRS_FOR.get(report.trainer, f"DPO in {report.trainer}")))
    if report.kept_columns:
        lines.append(("Columns", facts.kept_columns(report)))
    if report.verified:
        lines.append(("Verified", facts.VERIFIED))
    if report.added_tokens:
        lines.append(("Added", facts.added_tokens(report)))
    if output:
        lines.append(("Report", inside(output, "report.html")))
        lines.append(("Browse", f"tokenmill view {shlex.quote(output)}"))
    return lines


def labelled_lines(labelled: Sequence[tuple[str, str]], terminal: Terminal) -> list[str]:
    width = max(len(label) for label, _ in labelled) + 2
    return [
        f"  {terminal.styled(label.ljust(width), 'dim')}"
        + terminal.wrapped(one_line(text), width + 2, width + 2)
        for label, text in labelled
    ]


def warning_lines(warnings: Sequence[ReportWarning], terminal: Terminal) -> list[str]:
    """Give each warning one line for what is wrong and where, and one for the remedy."""
    lines = []
    for warning in warnings:
        cause, remedy = facts.cause_and_remedy(one_line(warning.message))
        first = one_line(f"First: {', '.join(warning.first)}") if warning.first else ""
        label = terminal.styled("warning:", "yellow")
        lines.append(f"{label} " + terminal.styled(f"[{warning.code}] {cause} {first}".strip()))
        lines += [f"  {terminal.styled(remedy)}"] * bool(remedy)
    return lines


def trainer_lines(report: Report, terminal: Terminal) -> list[str]:
    heading = terminal.styled(f"To train with {report.trainer}:", "bold")
    return [heading, *(f"  {terminal.styled(line)}" for line in report.trainer_script)]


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
    samples = counted(report.samples, facts.sample_unit(report))
    samples += " of both splits" * (len(report.splits) > 1)
    samples += " (chosen and rejected sides)" * (report.kind == "pairs")
    return f"{report.tokens:,} in {samples}, {_trained(report)}"


def _trained(figures: Report | SplitReport) -> str:
    return f"{figures.trained_tokens:,} trained ({percent(figures.trained_tokens, figures.tokens)})"


def _split(report: Report, split: SplitReport) -> str:
    rows = counted(split.rows, facts.row_unit(report))
    if report.fill is not None and report.max_length is not None:
        fill = split.tokens / split.rows / (size := report.row_length or report.max_length)
        rows += f" of {size:,}, {fill:.2%} full"
    if split.fewest_rows:
        rows += f" (the fewest possible is {split.fewest_rows:,})"
    parts = [rows, facts.ratings(split)]
    # With one split, the line for tokens has already given the rest.
    if len(report.splits) > 1:
        if not split.rows == split.samples == split.input_rows:
            samples = counted(split.samples, facts.sample_unit(report))
            parts.append(f"{samples} from {counted(split.input_rows, 'input row')}")
        parts.append(f"{counted(split.tokens, 'token')}, {_trained(split)}")
    return "; ".join(filter(None, parts))


def _model(report: Report) -> str:
    stops = f"stops at {' '.join(report.stop_tokens)}; " if report.stop_tokens else ""
    return f"{stops}encoded by {report.encoder}"


def _source_table(report: Report) -> list[str]:
    def cells(source: SourceReport) -> list[str]:
        figures = [f"{source.rows_kept:,}", f"{source.rows_dropped:,}"]
        figures += [
            f"{source.splits[name].tokens:,}" if name in source.splits else "-"
            for name in report.splits
        ]
        asked = "" if source.asked_share is None else f"{source.asked_share:.1%}"
        mix = [asked, f"{source.share:.1%}", f"{source.repeats:.2f}"]
        if "train" not in source.splits:
            mix[1:] = "-", "-"
        return [source.name, "+".join(source.schemas), *figures, *(mix if report.mixed_by else [])]

    header = ["source", "shape", "kept", "dropped"]
    header += [f"{name} tokens" for name in report.splits] if len(report.splits) > 1 else ["tokens"]
    header += ["asked", f"of {report.mixed_by}", "repeats"] if report.mixed_by else []
    columns = [c for c in zip(header, *map(cells, report.sources), strict=True) if any(c[1:])]
    return in_columns(list(zip(*columns, strict=True)), 2)
