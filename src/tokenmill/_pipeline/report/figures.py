"""Puts the report together."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tokenmill._base.concerns import DEPARTURES, Concern
from tokenmill._base.report import ReportWarning, SourceReport, SplitReport
from tokenmill._base.wording import counted, growth
from tokenmill._config.recipe import Recipe
from tokenmill._pipeline.accounting.ledger import Account, Ledger
from tokenmill._pipeline.plan.rows import Mixed
from tokenmill._pipeline.write.shards import WrittenSplit

_WRITTEN = ("samples", "tokens", "trained_tokens")


def figures(
    accounts: Sequence[Account], splits: Mapping[str, WrittenSplit], at: slice
) -> dict[str, Any]:
    """The fields of `Figures`, for the sources at these positions."""
    chosen = accounts[at]
    dropped = sum((account.dropped for account in chosen), Counter[str]())
    read = sum(account.rows_read for account in chosen)
    return {
        "rows_read": read,
        "rows_kept": read - dropped.total(),
        "rows_dropped": dropped.total(),
        "dropped": dict(sorted(dropped.items())),
        "rows_shortened": sum(account.rows_shortened for account in chosen),
        "duplicates": sum(account.duplicates for account in chosen),
        "lines_passed_over": _commonest_first(account.passed_over for account in chosen),
        "log_events": _commonest_first(account.events for account in chosen),
        "files_read": sum(account.files_read for account in chosen),
        **{key: sum(int(getattr(s, key)[at].sum()) for s in splits.values()) for key in _WRITTEN},
    }


def _commonest_first(counts: Iterable[Counter[str]]) -> dict[str, int]:
    return dict(sum(counts, Counter[str]()).most_common())


def source_reports(
    recipe: Recipe, ledger: Ledger, splits: Mapping[str, WrittenSplit], mixed: Mixed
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
            files_left_out=account.files_left_out,
            **figures(ledger.accounts, splits, slice(at, at + 1)),
        )
        for at, (source, account) in enumerate(zip(recipe.sources, ledger.accounts, strict=True))
    ]


def split_report(split: WrittenSplit, recipe: Recipe) -> SplitReport:
    totals = {key: int(getattr(split, key).sum()) for key in _WRITTEN}
    fewest = (
        -(-totals["tokens"] // recipe.max_length) if recipe.pack and recipe.max_length else None
    )
    return SplitReport(rows=split.rows, fewest_rows=fewest, **totals)


def warnings(ledger: Ledger) -> list[ReportWarning]:
    return [
        ReportWarning(
            code=concern.code,
            message=_message(concern, ledger),
            count=count,
            first=ledger.first[concern],
        )
        for concern, count in sorted(ledger.counts.items())
        if concern.message
    ]


def _message(concern: Concern, ledger: Ledger) -> str:
    message = concern.message
    if concern in ledger.remedy_tokens:
        message = message.replace("{cost}", _cost(ledger.remedy_tokens[concern], ledger))
    if concern.unit in ("row", "sample", "answer", "line", "sheet", "file"):
        message = f"{counted(ledger.counts[concern], concern.unit)}: {message}"
    if concern in ledger.examples:
        message += f" For example, {ledger.examples[concern]}"
    return message


def _cost(added: int, ledger: Ledger) -> str:
    if added <= 0:
        return "no more tokens"
    now = sum(account.tokens_fitted + account.tokens_too_long for account in ledger.accounts)
    two_digits = round(added, 2 - len(str(added)))
    return f"about {counted(two_digits, 'more token')} ({growth(now, added)})"


def departures(ledger: Ledger) -> dict[str, int]:
    return {concern.code: ledger.counts[concern] for concern in DEPARTURES}
