"""Megatron's indexed dataset: tokens in a .bin file, and where each sample is in an .idx file."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tokenmill._tokens import offsets_of
from tokenmill._writers.batch import Column

_MAGIC, _VERSION = b"MMIDIDX\0\0", 1
_TYPE_CODES = {"<u2": 8, "<i4": 4}


def write_indexed(path: Path, batches: Iterator[Column], vocabulary_size: int) -> None:
    """`path` is the .bin file. Each sample is one sequence and one document."""
    dtype = "<u2" if vocabulary_size < 65_500 else "<i4"
    all_lengths = []
    with path.open("wb") as file:
        for values, offsets in batches:
            file.write(values.astype(dtype).data)
            all_lengths.append(np.diff(offsets))
    lengths = np.concatenate(all_lengths)
    with path.with_suffix(".idx").open("wb") as file:
        file.write(_MAGIC)
        file.write(
            struct.pack("<QBQQ", _VERSION, _TYPE_CODES[dtype], len(lengths), len(lengths) + 1)
        )
        file.write(lengths.astype("<i4").data)
        file.write((offsets_of(lengths)[:-1] * np.dtype(dtype).itemsize).astype("<i8").data)
        file.write(np.arange(len(lengths) + 1, dtype="<i8").data)
