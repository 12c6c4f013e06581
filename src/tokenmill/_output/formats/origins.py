"""Where each sample of a shard came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from tokenmill._base.layout import Positions
from tokenmill._base.tokens import Numbers, offsets_of
from tokenmill._output.formats.tables import arrow_array

FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True)
class Origins:
    """One entry for each sample, in the order in which they stand in the rows."""

    # Counted through the whole split. Row i of the shard has the entries offsets[i]:offsets[i + 1].
    first_row: int
    row_offsets: Numbers
    source: Positions
    file: Positions
    line: Numbers
    source_names: Mapping[int, str]
    file_names: Mapping[int, str]


def write_origins(file: BinaryIO, origins: Origins) -> None:
    per_row = np.diff(origins.row_offsets)
    columns = {
        "row": arrow_array(origins.first_row + np.repeat(np.arange(len(per_row)), per_row)),
        "source": _named(origins.source, origins.source_names),
        "file": _named(origins.file, origins.file_names),
        "line": arrow_array(origins.line),
    }
    metadata = {"format_version": str(FORMAT_VERSION)}
    batch = pa.RecordBatch.from_arrays(list(columns.values()), list(columns), metadata=metadata)
    with pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)


def _named(numbers: Positions, names: Mapping[int, str]) -> pa.DictionaryArray:
    used, indices = np.unique(numbers, return_inverse=True)
    encoded = [names[number].encode() for number in used.tolist()]
    offsets = offsets_of(list(map(len, encoded))).astype(np.int32)
    texts = pa.StringArray.from_buffers(
        len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )
    return pa.DictionaryArray.from_arrays(arrow_array(indices.astype(np.int32)), texts)
