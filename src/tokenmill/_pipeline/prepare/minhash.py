"""MinHash values, of which two texts share about as many as they share of their shingles.

A shingle is 8 bytes of UTF-8: about two English words or three Chinese characters. It is read as
one number, so no language needs splitting into words. Case and white space do not count.

The method is Dahlgaard, Knudsen and Thorup's "fast similarity sketching". In each round, every
shingle is hashed to one of the places, which keeps the least hash of its earliest round. So a long
text takes one hash for each shingle, and not one for each place. A short text takes more rounds,
until no place is empty. The last rounds go through the places in turn, which bounds their number.
"""

from itertools import islice
from string import whitespace

import numpy as np
from numpy.typing import NDArray

from tokenmill._base import core
from tokenmill._base.tokens import Numbers

VALUES = 128
# This stands before each message, so that no shingle spans two. UTF-8 never has the byte.
GAP = b"\xff" * 7

_LOWER_CASE, _SPACES = bytes(range(256)).lower(), whitespace.encode()
_ODD, _EMPTY, _HASH_BITS = 0x9E3779B97F4A7C15, 2**32 - 1, 23


def folded(text: str) -> bytes:
    return text.encode().translate(_LOWER_CASE, _SPACES)


def minhashes(strings: list[str], counts: list[int]) -> tuple[NDArray[np.uint32], Numbers]:
    """Return each text's values, and its size once it is folded.

    `strings` has each message's role and then its text, and `counts` the messages of each text.
    """
    if core.native:
        values, sizes = core.native.minhashes(strings, counts)
        return np.frombuffer(values, np.uint32).reshape(-1, VALUES), np.frombuffer(sizes, np.int64)
    pairs = zip(strings[::2], strings[1::2], strict=True)
    texts = [b"".join(GAP + folded(a + b) for a, b in islice(pairs, count)) for count in counts]
    sizes, joined = np.array(list(map(len, texts)), np.int64), b"".join([GAP, *texts])
    in_message = np.frombuffer(joined, np.uint8)[len(GAP) :] != GAP[0]
    shingles = np.ndarray(len(in_message), "<u8", joined, strides=(1,))[in_message]
    owners = np.repeat(np.arange(len(texts)), sizes)[in_message]
    values = np.full((len(texts), VALUES), _EMPTY, np.uint32)
    for round_ in range(2 * VALUES):
        products = (shingles ^ np.uint64(_ODD * round_ % 2**64)) * _ODD
        hashes = (products ^ products >> 32) * _ODD
        places = (hashes >> 57).view(np.int64) if round_ < VALUES else round_ % VALUES
        thrown = (hashes >> 34).astype(np.uint32) % (1 << _HASH_BITS) | round_ << _HASH_BITS
        np.minimum.at(values.ravel(), owners * VALUES + places, thrown)
        goes_on = (values.max(axis=1) == _EMPTY)[owners]
        shingles, owners = shingles[goes_on], owners[goes_on]
        if not len(owners):
            break
        if not round_:
            # A long text that is not done has few distinct shingles.
            order = np.lexsort((shingles, owners))
            is_new = np.append(True, (np.diff(shingles[order]) != 0) | (np.diff(owners) != 0))
            shingles, owners = shingles[order][is_new], owners[is_new]
    return values, sizes
