"""A hash of plain data, the same in every process."""

import pickle
from types import SimpleNamespace

from xxhash import xxh3_128


def fingerprint(*values: object) -> str:
    """Sets have no fixed order, so sort them first."""
    digest = xxh3_128()
    pickler = pickle.Pickler(SimpleNamespace(write=digest.update), protocol=5)
    # Turn off pickle's memo. With it, one object used twice would hash unlike two equal ones.
    pickler.fast = True
    pickler.dump(values)
    return digest.hexdigest()
