"""What each split holds, beside the samples and tokens that are counted as it is written."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from tokenmill._base.layout import Positions, RowPlan, positions_of
from tokenmill._pipeline.storage.block_file import gather_extras
from tokenmill._pipeline.storage.encoded import Encoded


class SplitContents(Struct, frozen=True):
    # For each source, how many of its rows have a sample in the split.
    input_rows: list[int]
    # Only for rated data. An answer that the mix repeats counts each time.
    good_answers: int | None


def split_contents(encoded: Encoded, plans: Mapping[str, RowPlan]) -> dict[str, SplitContents]:
    return {
        name: SplitContents(
            _input_rows(encoded, used_samples(encoded, plan)),
            _good_answers(encoded, plan.samples) if encoded.kind == "rated" else None,
        )
        for name, plan in plans.items()
    }


def used_samples(encoded: Encoded, plan: RowPlan) -> Positions:
    """Each sample of the plan once, in the order of the input."""
    is_used = np.zeros(len(encoded.index), np.bool_)
    is_used[plan.samples] = True
    return positions_of(is_used)


def _input_rows(encoded: Encoded, samples: Positions) -> list[int]:
    rows = encoded.index.rows()[samples]
    one_of_each_row = samples[np.append(True, rows[1:] != rows[:-1])]
    return list(map(len, encoded.by_source(one_of_each_row)))


def _good_answers(encoded: Encoded, samples: Positions) -> int:
    samples, good = np.sort(samples), 0
    # The labels are in the block files, so read one file's at a time.
    for own in np.split(samples, np.searchsorted(samples, encoded.block_starts[1:])):
        blocks = encoded.blocks_of(own)
        extras = gather_extras(encoded.files_of(blocks), blocks, own - encoded.block_starts[blocks])
        good += sum(bool(extra.is_good) for extra in extras)
    return good
