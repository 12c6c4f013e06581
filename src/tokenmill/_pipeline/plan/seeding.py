"""Seeded random choices. Each purpose has its own generator, so that none affects another."""

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenmill._base.layout import Positions


def generator(seed: int, *purpose: str) -> np.random.Generator:
    return np.random.default_rng(
        [seed, *(xxh3_64_intdigest(ascii(word).encode()) for word in purpose)]
    )


def shuffled(count: int, random: np.random.Generator) -> Positions:
    """What `random.permutation(count)` gives, in half the memory."""
    order = np.arange(count, dtype=np.int32)
    random.shuffle(order)
    return order
