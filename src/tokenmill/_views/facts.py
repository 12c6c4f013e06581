"""Wording that the terminal and the page share."""

import re
from itertools import zip_longest
from pathlib import PurePath

from tokenmill._base.concerns import CONTENT_FAULTS, DEPARTURES, DROPPED_ROWS, UNTRAINED_ANSWERS
from tokenmill._base.passage import Passage
from tokenmill._base.report import Lengths, Report, SplitReport
from tokenmill._base.wording import counted, growth, inside, percent

VERIFIED = (
    "Every row gave the same ids and labels under the reference labeller and the tokenizers "
    "library."
)
REASONS = {
    **{reason: own.meaning for reason, own in DROPPED_ROWS.items()},
    **{fault.code: "it has this fault, which --drop names" for fault in CONTENT_FAULTS},
}
# The user asked for these answers to be left out, or they went with their samples.
UNLISTED_REASONS = frozenset(
    [
        "flagged",
        "not_last",
        "masked",
        "filtered",
        "labelled_bad",
        "duplicate",
        "near_duplicate",
        "not_in_mix",
        "in_validation",
    ]
)
WHY_UNTRAINED = {
    "": "it is only context in this sample",
    "other": "its own row was dropped",
    "copy": "another row holds it too, and accounts for it",
    **{reason: own.meaning for reason, own in UNTRAINED_ANSWERS.items()},
}


def cause_and_remedy(message: str) -> tuple[str, str]:
    """Split a warning after its first sentence. A full stop inside quotes ends none."""
    found = re.match(r'(?:[^".]|"[^"]*"|\.(?! ))*\. ', message)
    return (found[0].rstrip(), message[found.end() :]) if found else (message, "")


def answers(report: Report, output: str | None) -> list[tuple[str, str]]:
    """Say what became of the answers, in a label and a sentence for each fact."""
    counts, facts = report.answers, []
    if counts.read:
        text = f"{counts.read:,} read, {counts.trained:,} trained"
        text += " or held out" * ("validation" in report.splits)
        if counts.untrained:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.untrained.items())
            text += f" ({percent(counts.trained, counts.read)}), "
            text += f"{counts.read - counts.trained:,} not ({reasons})"
        if output and report.answers_listed:
            text += f": see {inside(output, 'dropped_answers.jsonl')}"
        facts.append(("Answers", text))
    if share := report.reasoning_share:
        facts.append(
            (
                "Reasoning",
                f"{percent(share)} of the trained answers have it, and {percent(1 - share)} do not",
            )
        )
    if (share := report.exact_prompt_share) is not None and (share < 1 or report.reasoning_share):
        text = f"{percent(share)} of the trained answers follow exactly their inference prompt"
        facts.append(("Prompts", text))
    if report.answers_merged:
        text = f"{counted(report.answers_merged, 'answer')} stood in several rows, and count once"
        facts.append(("Merged", text))
    if report.answers_withheld:
        text = (
            f"{counted(report.answers_withheld, 'answer')} of dropped rows, not trained from a "
            "later row's history. If only a run's last step has a reward, use --no-merge-prefixes."
        )
        facts.append(("Withheld", text))
    repeats = {"sample": report.duplicates, "answer": report.duplicate_answers}
    if "duplicate" not in report.dropped and any(repeats.values()):
        both = " and ".join(counted(count, unit) for unit, count in repeats.items() if count)
        facts.append(("Repeats", f"{both} equal an earlier one. --dedupe trains each once."))
    if report.failed_calls_masked:
        facts.append(("Masked", counted(report.failed_calls_masked, "failed call")))
    return facts


def redacted(report: Report, output: str | None, most_kinds: int) -> list[tuple[str, str]]:
    if not report.redacted:
        return []
    text = _by_kind(report.redacted, "replaced", most_kinds)
    return [("Redacted", f"{text}: see {inside(output, 'redactions.jsonl')}" if output else text)]


def unused_shares(report: Report) -> list[tuple[str, str]]:
    # A validation source has no repeats, and is no part of the mix.
    mixed = (
        s for s in report.sources if report.mixed_by and (s.repeats or s.asked_share is not None)
    )
    parts = [f"{percent(1 - s.repeats)} of {s.name}" for s in mixed if s.repeats < 1]
    return [("Unused", f"The mix leaves out {', '.join(parts)}.")] if parts else []


def departures(report: Report) -> list[str]:
    """Return a sentence for each way in which chats differ from the template's own rendering."""
    return [
        f"{count:,} {text}.{_history_cost(report) if code == 'history_split' else ''}"
        for code, text in DEPARTURES.items()
        if (count := report.departures.get(code))
    ]


def _history_cost(report: Report) -> str:
    added = report.history_tokens
    if added <= 0 or report.row_length:
        return ""
    return (
        f" {'Before the length limit, that' if report.max_length else 'That'} added "
        f"{counted(added, 'token')} ({growth(report.lengths.tokens - added, added)})."
        " --history keep avoids the cost, but does not train the removed text."
    )


def trees(report: Report) -> list[tuple[str, str]]:
    if report.row_length:
        flat = report.tokens + report.tokens_saved
        saved = f"{report.tokens_saved:,} ({percent(report.tokens_saved, flat)})"
        return [("Trees", f"The samples have {counted(flat, 'token')}, and sharing saves {saved}.")]
    if (share := report.tree_would_save or 0) > 1 / 3:
        saved = f"about {round(share * report.tokens, -2):,.0f} tokens ({share:.0%})"
        return [("Trees", f"Samples repeat their openings. --pack --tree would save {saved}.")]
    return []


def fitting(report: Report) -> list[tuple[str, str]]:
    """Return a label and a sentence for what was done to make long chats fit."""
    facts, parts = [], []
    if report.windows:
        parts.append(
            f"{counted(report.rows_windowed, 'chat')} became {counted(report.windows, 'window')}"
        )
    if report.windows_without_task:
        parts.append(
            f"{counted(report.windows_without_task, 'window')} without the user's first request"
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
    """Return a label and a sentence for each kind of input that gave no row."""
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
    """Return the word for one row of the input."""
    return "pair" if report.kind == "pairs" else "row"


def rows_and_share(report: Report, rows: int) -> str:
    return f"{counted(rows, row_unit(report))} ({percent(rows, report.rows_read)})"


def sample_unit(report: Report) -> str:
    return "pair" if report.kind == "pairs" else "sample"


def what_is_measured(report: Report) -> str:
    return "Tokens in a pair's longer side" if report.kind == "pairs" else "Tokens in a sample"


def ratings(split: SplitReport) -> str:
    """Return nothing unless the data is rated."""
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
    """List the first rows dropped for this reason, taking one from each source in turn."""
    firsts = [source.first_dropped.get(reason, []) for source in report.sources]
    return [row for rows in zip_longest(*firsts) for row in rows if row]


def length_figures(lengths: Lengths) -> list[tuple[str, str]]:
    named = {"shortest": lengths.shortest, **lengths.percentiles, "longest": lengths.longest}
    return [("median" if name == "p50" else name, f"{value:,}") for name, value in named.items()]


def limit_table(report: Report) -> tuple[list[str], list[list[str]]]:
    """Return the header, and a row for each of `report.limits`."""
    has_answers = report.answers.read > 0
    offers_turns = any(effect.rows_saved_by_turns for effect in report.limits)
    header = ["--max-length", *["answers trained"] * has_answers, "tokens", "shortened", "dropped"]
    rows = []
    for effect in report.limits:
        about = "~" * effect.is_estimate
        answers = f"{about}{effect.answers:,} ({percent(effect.answers, report.answers.read)})"
        counts = [effect.total_tokens, effect.rows_shortened, effect.rows_dropped]
        counts += [effect.rows_saved_by_turns] * offers_turns
        figures = [*[answers] * has_answers, *(f"{about * bool(n)}{n:,}" for n in counts)]
        rows.append([f"{effect.max_length:,}", *figures])
    return header + ["kept by turns"] * offers_turns, rows


def limit_note(report: Report) -> str:
    note = "Figures with ~ are estimates, for the --overflow in use. Shortened and dropped count "
    if report.kind == "pairs":
        return f"{note}pairs. The limit applies to each side, and tokens count both."
    note += "input rows. A chat in windows is shortened only if it loses an answer."
    if any(effect.rows_saved_by_turns for effect in report.limits):
        note += " The last column is the dropped rows that --overflow turns would keep."
    return note


def verdict(report: Report) -> tuple[bool, str, str]:
    """Say whether the data is ready, and then either what was kept or what to fix first."""
    if report.warnings:
        others = len(report.warnings) - 1
        more = f" Then see the {counted(others, 'other warning')} below." * bool(others)
        return False, "Fix this first", report.warnings[0].message + more
    if invalid := report.dropped.get("invalid"):
        first = first_dropped(report, "invalid")[0]
        return False, "Fix this first", f"{counted(invalid, 'row')} cannot be read. First: {first}"
    counts, kept = report.answers, percent(report.trained_token_share or 0)
    answers = f"{percent(counts.trained, counts.read)} of the answers and " * bool(counts.read)
    return True, "Ready to train", f"No warnings. It keeps {answers}{kept} of the tokens to train."
