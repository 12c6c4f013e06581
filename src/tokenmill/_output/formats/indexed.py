"""Megatron's indexed dataset: tokens in a .bin file, and where each sample is in an .idx file."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tokenmill._base.layout import Counts
from tokenmill._base.tokens import offsets_of
from tokenmill._output.batch import Column

_MAGIC, _VERSION = b"MMIDIDX\0\0", 1
_TYPE_CODES = {"<u2": 8, "<i4": 4}
# The magic, version, type code, number of sequences, and number of documents plus one.
_HEADER = struct.Struct("<9sQBQQ")


def _token_type(vocabulary_size: int) -> str:
    return "<u2" if vocabulary_size < 65_500 else "<i4"


def write_tokens(file: BinaryIO, batches: Iterator[Column], vocabulary_size: int) -> None:
    for batch in batches:
        file.write(batch.values.astype(_token_type(vocabulary_size)).data)


def write_index(file: BinaryIO, lengths: Counts, vocabulary_size: int) -> None:
    """Each sample is one sequence and one document."""
    dtype, count = _token_type(vocabulary_size), len(lengths)
    file.write(_HEADER.pack(_MAGIC, _VERSION, _TYPE_CODES[dtype], count, count + 1))
    file.write(lengths.astype("<i4").data)
    file.write((offsets_of(lengths)[:-1] * np.dtype(dtype).itemsize).astype("<i8").data)
    file.write(np.arange(count + 1, dtype="<i8").data)


def read_indexed(path: Path) -> Column:
    """Every sample of a .bin file that we wrote. The tokens are memory-mapped."""
    with path.with_suffix(".idx").open("rb") as file:
        _, _, code, count, _ = _HEADER.unpack(file.read(_HEADER.size))
        lengths = np.frombuffer(file.read(4 * count), "<i4", count)
    dtype = {code: dtype for dtype, code in _TYPE_CODES.items()}[code]
    offsets = offsets_of(lengths)
    return Column(np.memmap(path, dtype, "r", shape=offsets[-1]), offsets)
