"""Random choices that are the same on every run, and do not disturb one another."""

import numpy as np
from xxhash import xxh3_64_intdigest


def generator(seed: int, *purpose: str) -> np.random.Generator:
    return np.random.default_rng(
        [seed, *(xxh3_64_intdigest(ascii(word).encode()) for word in purpose)]
    )
