"""Wording that the terminal and the page share."""

from itertools import zip_longest
from pathlib import PurePath

from tokenmill._base.concerns import CONTENT_FAULTS
from tokenmill._base.passage import Passage
from tokenmill._base.report import Lengths, Report, SplitReport
from tokenmill._base.wording import counted, growth, percent

VERIFIED = (
    "Every row gave the same ids and labels under the reference labeller and the tokenizers "
    "library."
)
REASONS = {
    "invalid": "it cannot be read, or the template cannot express it",
    "too_long": "it is over --max-length",
    "nothing_to_train": "none of its tokens is trained",
    "duplicate": "it equals an earlier row, and --dedupe is on",
    "near_duplicate": "its text is nearly that of a row that is kept, and --near-dedupe is on",
    "prefix": "it is the opening of a longer chat, and --merge-prefixes is on",
    "filtered": "--where is false for it",
    "excluded": "it overlaps an --exclude set",
    "in_validation": "it equals a row of the validation set, or is in its --validation-by group",
    "identical_sides": "its chosen and rejected answers are the same",
    "labelled_bad": "its answer is labelled bad, and --chosen-only is on",
    **{fault.code: "it has this fault, which --drop names" for fault in CONTENT_FAULTS},
}
_DEPARTURES = {
    "history_split": "split into several samples, because the template removes text from earlier "
    "answers once later turns follow",
    "stop_token_added": "given the stop token that the template leaves out",
    "reasoning_restored": "given back their reasoning, after the prompt's <think>, because the "
    "template removes it even from the last answer",
}


def departures(report: Report) -> list[str]:
    """A sentence for each way in which chats differ from the template's own rendering."""
    return [
        f"{count:,} {text}.{_history_cost(report) if code == 'history_split' else ''}"
        for code, text in _DEPARTURES.items()
        if (count := report.departures.get(code))
    ]


def _history_cost(report: Report) -> str:
    added = report.history_tokens
    if added <= 0:
        return ""
    return (
        f" {'Before the length limit, that' if report.max_length else 'That'} added "
        f"{counted(added, 'token')} ({growth(report.lengths.tokens - added, added)})."
        " --history keep avoids the cost, but does not train the removed text."
    )


def fitting(report: Report) -> list[tuple[str, str]]:
    """A label and a sentence for what was done to make long chats fit."""
    facts, parts = [], []
    if report.windows:
        parts.append(
            f"{counted(report.rows_windowed, 'chat')} became {counted(report.windows, 'window')}"
        )
    if report.windows_without_task:
        parts.append(
            f"{counted(report.windows_without_task, 'window')} without the first user message"
        )
    if report.answers_too_long:
        parts.append(f"{counted(report.answers_too_long, 'answer')} did not fit in any window")
    if parts:
        facts.append(("Windows", "; ".join(parts)))
    if report.tool_results_cut:
        facts.append(
            ("Tools", f"{counted(report.tool_results_cut, 'result')} cut by --max-tool-result")
        )
    return facts


def not_read(report: Report, most_kinds: int) -> list[tuple[str, str]]:
    """A label and a sentence for each kind of input that gave no row."""
    facts = []
    if left_out := [group for source in report.sources for group in source.files_left_out]:
        groups = "; ".join(
            f"{group.files:,} {group.reason}: {_first_few(group.first, group.files)}"
            for group in left_out
        )
        count = sum(group.files for group in left_out)
        facts.append(("Files", f"{report.files_read:,} read, {count:,} left out ({groups})"))
    elif report.files_read > len(report.sources):
        facts.append(("Files", f"{report.files_read:,} read"))
    if report.lines_passed_over:
        facts.append(("Lines", _by_kind(report.lines_passed_over, "passed over", most_kinds)))
    if report.log_events:
        facts.append(("Events", _by_kind(report.log_events, "not part of a chat", most_kinds)))
    return facts


def _by_kind(counts: dict[str, int], what: str, most: int) -> str:
    kinds = [f"{count:,} {kind}" for kind, count in counts.items()]
    return f"{sum(counts.values()):,} {what} ({_first_few(kinds, len(kinds), most)})"


def _first_few(items: list[str], count: int, most: int = 3) -> str:
    shown = [item if len(item) <= 120 else f"{item[:60]}…{item[-59:]}" for item in items[:most]]
    return ", ".join(shown + ["…"] * (count > len(shown)))


def row_unit(report: Report) -> str:
    """The word for one row of the input."""
    return "pair" if report.kind == "pairs" else "row"


def rows_and_share(report: Report, rows: int) -> str:
    return f"{counted(rows, row_unit(report))} ({percent(rows, report.rows_read)})"


def sample_unit(report: Report) -> str:
    return "pair" if report.kind == "pairs" else "sample"


def what_is_measured(report: Report) -> str:
    return "Tokens in a pair's longer side" if report.kind == "pairs" else "Tokens in a sample"


def ratings(split: SplitReport) -> str:
    """Empty unless the data is rated."""
    if split.good_answers is None:
        return ""
    return f"{split.good_answers:,} good and {split.bad_answers:,} bad answers"


def added_tokens(report: Report) -> str:
    size = f"resize the model's embeddings to {report.vocabulary_size}"
    return f"{' '.join(report.added_tokens)}: {size}"


def kept_columns(report: Report) -> str:
    columns = ", ".join(f"{name} ({kind})" for name, kind in report.kept_columns.items())
    return (
        f"{columns}, as a list in each row with a value for each sample"
        if report.packed
        else columns
    )


def sample_notice(rows: int, of_what: str = "each source") -> str:
    return (
        f"This is a sample: at most the first {counted(rows, 'row')} of {of_what}. "
        "All figures are for those rows only."
    )


def short_model_name(name: str) -> str:
    path = PurePath(name)
    return path.name if path.is_absolute() else name


def passage_size(passage: Passage) -> str:
    share = percent(passage.trained_tokens, passage.tokens)
    return f"{counted(passage.tokens, 'token')}, {passage.trained_tokens:,} trained ({share})"


def first_dropped(report: Report, reason: str) -> list[str]:
    """The first rows dropped for this reason, taking one from each source in turn."""
    firsts = [source.first_dropped.get(reason, []) for source in report.sources]
    return [row for rows in zip_longest(*firsts) for row in rows if row]


def length_figures(lengths: Lengths) -> list[tuple[str, str]]:
    named = {"shortest": lengths.shortest, **lengths.percentiles, "longest": lengths.longest}
    return [("median" if name == "p50" else name, f"{value:,}") for name, value in named.items()]


def limit_table(report: Report) -> tuple[list[str], list[list[str]]]:
    """The header, and a row for each of `report.limits`."""
    header = ["--max-length", "kept whole", "shortened", "dropped", "tokens kept"]
    offers_turns = any(effect.rows_saved_by_turns for effect in report.limits)
    rows = [
        [
            *(f"{n:,}" for n in (e.max_length, e.rows_whole, e.rows_shortened, e.rows_dropped)),
            percent(e.token_share),
            *[f"{e.rows_saved_by_turns:,}"] * offers_turns,
        ]
        for e in report.limits
    ]
    return header + ["kept by turns"] * offers_turns, rows


def limit_note(report: Report) -> str:
    if report.kind == "pairs":
        return "The counts are pairs. The limit applies to each side, and tokens count both."
    note = "The counts are input rows, with the --overflow in use."
    if report.windows:
        note += " For windows they are a best case, since an answer's context is not counted."
    if any(effect.rows_saved_by_turns for effect in report.limits):
        note += " The last column is the dropped rows that --overflow turns would keep."
    return note
