"""What `tokenmill check` prints."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tokenmill._base.passage import Passage
from tokenmill._base.report import Report
from tokenmill._base.wording import counted
from tokenmill._views import facts
from tokenmill._views.passage import key_line, passage_lines
from tokenmill._views.summary import figure_lines
from tokenmill._views.terminal import Terminal, in_columns, one_line

_BAR_WIDTH = 32
_EIGHTHS = " ▏▎▍▌▋▊▉"
_MOST_SAMPLE_LINES = 16


def check_lines(
    report: Report, passages: Sequence[Passage], seconds: float, terminal: Terminal
) -> Iterator[str]:
    checked = f"Checked {counted(report.rows_read, 'row')} in {seconds:.1f} s"
    yield terminal.styled(checked, "bold") + ". No dataset was written."
    if report.sample:
        yield terminal.wrapped(facts.sample_notice(report.sample), 0, 0, "yellow")
    yield from figure_lines(report, None, terminal)
    yield ""
    trained_on = (passage for passage in passages if passage.split == "train")
    yield from sample_lines(min(trained_on, key=_room_needed), "A sample", terminal)
    yield ""
    yield from _length_lines(report, terminal)
    yield ""
    yield from _limit_lines(report, terminal)
    if report.dropped:
        yield ""
        yield from _drop_lines(report, terminal)


def sample_lines(passage: Passage, heading: str, terminal: Terminal) -> Iterator[str]:
    yield f"{terminal.styled(heading, 'bold')}  {one_line(passage.place)}"
    yield f"  {facts.passage_size(passage)}. {key_line(terminal)}"
    lines, half = passage_lines(passage.stretches, terminal), _MOST_SAMPLE_LINES
    if len(lines) > 2 * half + 2:
        lines[half:-half] = [terminal.styled(f"  … {len(lines) - 2 * half} more lines", "dim")]
    yield from lines


def _room_needed(passage: Passage) -> int:
    """The lines that it takes to show. All short passages count the same, so the first wins."""
    text = "".join(stretch.text for stretch in passage.stretches)
    return max(sum(len(line) // 80 + 1 for line in text.split("\n")), _MOST_SAMPLE_LINES)


def _length_lines(report: Report, terminal: Terminal) -> Iterator[str]:
    yield terminal.styled(facts.what_is_measured(report), "bold") + ", before the limit"
    figures = ", ".join(" ".join(figure) for figure in facts.length_figures(report.lengths))
    yield f"  {terminal.wrapped(figures, 2, 2)}"
    bars = _doublings(report)
    tallest = max(bars.values())
    cells = [[f"{first:,}", "to", f"{last:,}", f" {n:,}"] for (first, last), n in bars.items()]
    for line, ((first, _), count) in zip(in_columns(cells, 0, " "), bars.items(), strict=True):
        whole, eighths = divmod(-(-8 * _BAR_WIDTH * count // tallest), 8)
        is_over = report.max_length is not None and first > report.max_length
        bar = terminal.styled("█" * whole + _EIGHTHS[eighths].strip(), ("blue", "yellow")[is_over])
        over = terminal.styled(" over the limit", "dim") if is_over and count else ""
        yield f"  {line} {bar}{over}".rstrip()


def _doublings(report: Report) -> Counter[tuple[int, int]]:
    """The samples from each power of two to the next. The limit cuts its range in two."""
    counts, limit = Counter[tuple[int, int]](), report.max_length or 0
    for bin_ in report.lengths.histogram:
        last = 1 << (bin_.last - 1).bit_length()
        first = last // 2 + 1
        if first <= limit < last:
            first, last = (limit + 1, last) if bin_.first > limit else (first, limit)
        counts[first, last] += bin_.samples
    return counts


def _limit_lines(report: Report, terminal: Terminal) -> Iterator[str]:
    yield terminal.styled("What each limit would do", "bold")
    header, rows = facts.limit_table(report)
    heading, *lines = in_columns([header, *rows], 0)
    yield f"  {terminal.styled(heading, 'dim')}"
    for effect, line in zip(report.limits, lines, strict=True):
        is_used = effect.max_length == report.max_length
        yield f"  {terminal.styled(f'{line}  in use', 'bold') if is_used else line}"
    yield f"  {terminal.wrapped(facts.limit_note(report), 2, 2, 'dim')}"


def _drop_lines(report: Report, terminal: Terminal) -> Iterator[str]:
    yield terminal.styled("Dropped", "bold")
    for reason, count in report.dropped.items():
        yield f"  {reason}: {facts.rows_and_share(report, count)}"
        for row in facts.first_dropped(report, reason)[:3]:
            yield f"    {terminal.wrapped(one_line(row), 4, 6, 'dim')}"
