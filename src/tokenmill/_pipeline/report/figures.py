"""Adds up the ledger and the written splits into the report's figures."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from tokenmill._base.concerns import DEPARTURES, Concern
from tokenmill._base.report import AnswerCounts, SourceReport, SplitFigures, SplitReport
from tokenmill._base.tokens import PARTS
from tokenmill._config.recipe import Recipe, row_length_of
from tokenmill._pipeline.accounting.ledger import Account, Ledger
from tokenmill._pipeline.plan.mix import MixFigures
from tokenmill._pipeline.report.contents import SplitContents
from tokenmill._pipeline.write.shards import WrittenSplit

_COUNTED = (
    *("rows_shortened", "duplicates", "files_read", "rows_windowed", "windows"),
    *("windows_without_task", "tool_results_cut", "failed_calls_masked"),
    *("answers_merged", "answers_withheld", "duplicate_answers", "answers_listed"),
)
_ALWAYS_LISTED = ("control_text", "stop_token_added", "history_split", "reasoning_restored")
_MOST_TOOLS = 200
_WRITTEN = ("samples", "tokens", "trained_tokens")


def totals(
    accounts: Sequence[Account], splits: Mapping[str, WrittenSplit], at: slice
) -> dict[str, Any]:
    """Return the fields of `Figures`, for the sources at these positions."""
    chosen = accounts[at]
    dropped = sum((account.dropped for account in chosen), Counter[str]())
    read = sum(account.rows_read for account in chosen)
    untrained = _commonest_first(account.untrained for account in chosen)
    trained = sum(account.answers_trained for account in chosen)
    counts = sum((account.counts for account in chosen), Counter[str]())
    labelled = counts["answers_labelled"]
    by_part = np.sum([split.by_part[at].sum(axis=0) for split in splits.values()], axis=0)
    calls = _commonest_first(account.tool_calls for account in chosen)
    whole = counts["trained_whole"]
    return {
        "trained_token_share": min(counts["trained_fitted"] / whole, 1) if whole else None,
        "tokens_by_part": dict(zip(PARTS, by_part.tolist(), strict=True)),
        "tool_calls": dict(islice(calls.items(), _MOST_TOOLS)),
        "reasoning_share": counts["answers_with_reasoning"] / labelled if labelled else None,
        "exact_prompt_share": 1 - counts["answers_inexact"] / labelled if labelled else None,
        "answers": AnswerCounts(trained + sum(untrained.values()), trained, untrained),
        "answers_too_long": sum(account.unfit.count for account in chosen),
        "rows_read": read,
        "rows_kept": read - dropped.total(),
        "rows_dropped": dropped.total(),
        "dropped": dict(sorted(dropped.items())),
        **{key: counts[key] for key in _COUNTED},
        "lines_passed_over": _commonest_first(account.passed_over for account in chosen),
        "redacted": _commonest_first(account.redacted for account in chosen),
        "log_events": _commonest_first(account.events for account in chosen),
        **{key: sum(int(getattr(s, key)[at].sum()) for s in splits.values()) for key in _WRITTEN},
    }


def _commonest_first(counts: Iterable[Counter[str]]) -> dict[str, int]:
    return dict(sum(counts, Counter[str]()).most_common())


def source_reports(
    recipe: Recipe,
    ledger: Ledger,
    splits: Mapping[str, WrittenSplit],
    contents: Mapping[str, SplitContents],
    mixed: MixFigures,
) -> list[SourceReport]:
    all_shares = sum(source.share or 0 for source in recipe.sources)
    repeats = mixed.used / np.maximum(mixed.available, 1)
    return [
        SourceReport(
            name=account.name,
            schemas=list(account.schemas),
            asked_share=None if source.share is None else source.share / all_shares,
            share=float(mixed.amounts[at] / mixed.amounts.sum()),
            repeats=float(repeats[at]),
            first_dropped=dict(sorted(account.first_dropped.items())),
            dropped_by_file={
                reason: list(files.values())
                for reason, files in sorted(account.dropped_by_file.items())
            },
            files_left_out=account.files_left_out,
            splits={
                name: SplitFigures(**_split_figures(split, contents[name], slice(at, at + 1)))
                for name, split in splits.items()
                if split.samples[at]
            },
            **totals(ledger.accounts, splits, slice(at, at + 1)),
        )
        for at, (source, account) in enumerate(zip(recipe.sources, ledger.accounts, strict=True))
    ]


def split_reports(
    recipe: Recipe, splits: Mapping[str, WrittenSplit], contents: Mapping[str, SplitContents]
) -> dict[str, SplitReport]:
    return {name: _split_report(recipe, split, contents[name]) for name, split in splits.items()}


def _split_report(recipe: Recipe, split: WrittenSplit, contents: SplitContents) -> SplitReport:
    sums, good = _split_figures(split, contents, slice(None)), contents.good_answers
    room = sums["tokens"] + split.sample_padding
    fewest = -(-room // size) if recipe.pack and (size := row_length_of(recipe)) else None
    bad = None if good is None else sums["samples"] - good
    return SplitReport(
        rows=split.rows, fewest_rows=fewest, good_answers=good, bad_answers=bad, **sums
    )


def _split_figures(split: WrittenSplit, contents: SplitContents, at: slice) -> dict[str, int]:
    """Return the fields of `SplitFigures`, for the sources at these positions."""
    written = {key: int(getattr(split, key)[at].sum()) for key in _WRITTEN}
    return {"input_rows": sum(contents.input_rows[at]), **written}


def departures(ledger: Ledger) -> dict[str, int]:
    counts = {code: ledger.counts[Concern(code, "")] for code in DEPARTURES}
    return {code: count for code, count in counts.items() if count or code in _ALWAYS_LISTED}
