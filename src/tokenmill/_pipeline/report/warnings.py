"""The warnings that need the whole build, and the final wording of every warning."""

from collections.abc import Callable
from itertools import chain

import numpy as np

from tokenmill._base.concerns import NOTES, WARNINGS, Concern
from tokenmill._base.layout import positions_of
from tokenmill._base.report import ReportWarning
from tokenmill._base.wording import counted, growth, percent
from tokenmill._pipeline.accounting.ledger import FIRST_SHOWN, Ledger
from tokenmill._pipeline.job import Job
from tokenmill._pipeline.plan.mix import MixFigures
from tokenmill._pipeline.storage.encoded import Encoded

_LOW_TRAINED_SHARE = 0.05
# A smaller source is not judged, since the template's own tokens would decide its share.
_FEWEST_TOKENS_JUDGED = 1000
_MOST_REPEATS = 4

_SEVERAL_TEMPLATES = Concern(
    "several_templates",
    "the sources use different chat templates, and the output's tokenizer has only the first.",
    "build",
)


def warn_of_settings(job: Job, ledger: Ledger) -> None:
    templates = [source.templates for source in job.sources if source.templates]
    if any(other != templates[0] for other in templates):
        ledger.note(_SEVERAL_TEMPLATES)


def warn_of_balance(encoded: Encoded, mixed: MixFigures, ledger: Ledger) -> None:
    index, lengths = encoded.index, encoded.stored_lengths()
    for source, (account, own) in enumerate(zip(ledger.accounts, encoded.sources(), strict=True)):
        tokens, trained = (int(c[own].sum(dtype=np.int64)) for c in (lengths, index.trained))
        if tokens >= _FEWEST_TOKENS_JUDGED and trained < tokens * _LOW_TRAINED_SHARE:
            low = positions_of(index.trained[own] < lengths[own] * _LOW_TRAINED_SHARE)
            message = (
                f"almost all prompt, so only {percent(trained, tokens)} of the tokens of "
                f"{account.name} are trained. "
            )
            repeated = account.counts["history_tokens"] / max(account.counts["tokens_whole"], 1)
            if trained >= tokens * (1 - repeated) * _LOW_TRAINED_SHARE:
                message += (
                    "The template rewrites earlier turns, so many answers need a sample that "
                    "repeats their chat. --history keep avoids that, but trains less exactly."
                )
            else:
                message += (
                    "If its answers are not meant to be that short, check --column, --role and "
                    "--train-on."
                )
            first = encoded.places_of(own.start + low[:FIRST_SHOWN])
            concern = Concern("low_trained_share", message, "sample")
            ledger.note(concern, len(low), (f"{file}:{line}" for file, line in first))

        available = int(mixed.available[source])
        if mixed.used[source] > available * _MOST_REPEATS:
            message = (
                f"the mix uses {account.name} {mixed.used[source] / available:.1f} times over, so "
                "the model may learn it by heart. Lower its repeat or share, or the mix's total."
            )
            first = encoded.places_of(np.array(range(own.start, own.stop)[:FIRST_SHOWN], np.int32))
            concern = Concern("source_repeated", message, "sample")
            ledger.note(concern, available, (f"{file}:{line}" for file, line in first))


def report_warnings(ledger: Ledger) -> list[ReportWarning]:
    """List what the user must act on, the worst first."""
    warnings = _worded(ledger, lambda code: code not in NOTES)
    ranks = {code: rank for rank, code in enumerate(chain(*WARNINGS.values()))}
    return sorted(warnings, key=lambda own: (ranks.get(own.code, len(ranks)), -own.count))


def report_notes(ledger: Ledger) -> list[ReportWarning]:
    return _worded(ledger, NOTES.__contains__)


def _worded(ledger: Ledger, is_wanted: Callable[[str], bool]) -> list[ReportWarning]:
    return [
        ReportWarning(
            code=concern.code,
            message=_message(concern, ledger),
            count=count,
            first=ledger.first[concern],
        )
        for concern, count in sorted(ledger.counts.items())
        if concern.message and is_wanted(concern.code)
    ]


def _message(concern: Concern, ledger: Ledger) -> str:
    message = concern.message
    if concern in ledger.remedy_tokens:
        message = message.replace("{cost}", _cost(ledger.remedy_tokens[concern], ledger))
    if concern.unit in ("row", "pair", "sample", "answer", "line", "sheet", "file"):
        message = f"{counted(ledger.counts[concern], concern.unit)}: {message}"
    if concern in ledger.examples:
        message += f" For example, {ledger.examples[concern]}"
    return message


def _cost(added: int, ledger: Ledger) -> str:
    if added <= 0:
        return "no more tokens"
    now = sum(
        account.counts["tokens_fitted"] + account.counts["tokens_too_long"]
        for account in ledger.accounts
    )
    two_digits = round(added, 2 - len(str(added)))
    return f"about {counted(two_digits, 'more token')} ({growth(now, added)})"
