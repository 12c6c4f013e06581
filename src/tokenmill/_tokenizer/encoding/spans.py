"""From spans of characters to trained tokens. A token is trained if any part of it is in a span."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokenmill._base.tokens import Flags, Ids, Numbers


@dataclass(frozen=True, slots=True)
class Ruler:
    """Where each token of many texts lies, counting characters through all of them."""

    ids: Ids
    # By id, whether a token begins inside a character.
    continues: Flags
    # For each token, how many characters have begun by its end.
    ends: Numbers
    # The tokens that are added spaces, which belong to the next character.
    leading: Numbers


def trained_by_offsets(offsets: NDArray[np.integer], spans: Numbers) -> Flags:
    """For one text, from each token's start and end as the reference tokenizer gives them."""
    spans = spans[spans[:, 0] < spans[:, 1]]
    if not len(spans):
        return np.zeros(len(offsets), np.bool_)
    following = np.searchsorted(spans[:, 1], offsets[:, 0], side="right")
    starts = np.append(spans[:, 0], np.iinfo(np.int64).max)
    return np.asarray(offsets[:, 1] > starts[following])


def trained_by_ruler(ruler: Ruler, starts: Numbers, ends: Numbers) -> Flags:
    """For many texts at once. The spans are in order, and count through all the texts."""
    filled = starts < ends
    starts, ends = starts[filled], ends[filled]
    first = np.searchsorted(ruler.ends, starts, side="right")
    first -= np.isin(first - 1, ruler.leading) & (ruler.ends[first - 1] == starts)
    after = np.searchsorted(ruler.ends, ends, side="left") + 1
    # A character is at most four bytes, so at most three more tokens can hold a part of the last.
    for _ in range(3):
        continues = ruler.continues[ruler.ids.take(after, mode="clip")] & (after < len(ruler.ids))
        after += continues & (ruler.ends[after - 1] == ends)
    bounds = np.column_stack([first, after]).ravel()
    bounds = np.maximum.accumulate(np.concatenate([[0], bounds, [len(ruler.ends)]]))
    return np.repeat(np.arange(len(bounds) - 1) % 2 == 1, np.diff(bounds))
