"""Warnings about proportions: a source that is mostly prompt, or is repeated many times."""

import numpy as np

from tokenmill._base.concerns import Concern
from tokenmill._base.layout import positions_of
from tokenmill._base.wording import percent
from tokenmill._pipeline.accounting.ledger import FIRST_SHOWN, Ledger
from tokenmill._pipeline.plan.rows import Mixed
from tokenmill._pipeline.storage.encoded import Encoded

_LOW_TRAINED_SHARE = 0.05
# In less than this, the template's own tokens decide the share.
_FEWEST_TOKENS_JUDGED = 1000
_MOST_REPEATS = 4


def warn_of_balance(encoded: Encoded, mixed: Mixed, ledger: Ledger) -> None:
    index = encoded.index
    for source, (account, own) in enumerate(zip(ledger.accounts, encoded.sources(), strict=True)):
        tokens, trained = (int(c[own].sum(dtype=np.int64)) for c in (index.lengths, index.trained))
        if tokens >= _FEWEST_TOKENS_JUDGED and trained < tokens * _LOW_TRAINED_SHARE:
            low = positions_of(index.trained[own] < index.lengths[own] * _LOW_TRAINED_SHARE)
            message = (
                f"almost all prompt, so only {percent(trained, tokens)} of the tokens of "
                f"{account.name} are trained. If its answers are not meant to be that short, "
                "check --column, --role and --train-on."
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
