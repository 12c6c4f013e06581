"""Converts Arrow columns to Python values, without the nulls that Arrow added."""

from itertools import compress, pairwise, repeat
from operator import is_
from typing import Any

import msgspec
import pyarrow as pa
from pyarrow import types

from tokenmill._input.formats.blocks import Rows
from tokenmill._input.formats.json.rows import decode


def table_rows(table: pa.Table, limit: int | None) -> Rows:
    rows = Rows(line_count=table.num_rows)
    line = 1
    for batch in (table if limit is None else table.slice(0, limit)).to_batches():
        _add_batch(rows, line, batch)
        line += batch.num_rows
    return rows


def _add_batch(rows: Rows, line: int, batch: pa.RecordBatch) -> None:
    try:
        columns = [column_values(column) for column in batch.columns]
    except (msgspec.DecodeError, ValueError, OverflowError, RecursionError) as error:
        # Halve the batch until the rows that fail are found.
        if (half := batch.num_rows // 2) == 0:
            problem = "it is not valid UTF-8" if isinstance(error, UnicodeError) else error
            detail = f"a value in the row cannot be read: {problem}. Correct or remove the row."
            rows.invalid.append((line, detail))
        else:
            _add_batch(rows, line, batch.slice(0, half))
            _add_batch(rows, line + half, batch.slice(half))
        return
    names = batch.schema.names
    rows.values += [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    rows.lines += range(line, line + batch.num_rows if columns else line)


def column_values(array: pa.Array) -> list[Any]:
    """Converts column by column, which is several times faster than a nested `to_pylist`."""
    kind = array.type
    if getattr(kind, "extension_name", None) == "arrow.json":
        return [text and decode(text) for text in array.storage.to_pylist()]
    if isinstance(kind, pa.BaseExtensionType):
        return column_values(array.storage)
    if types.is_temporal(kind) and not types.is_interval(kind):
        # Python's own types cannot hold nanoseconds.
        return column_values(array.cast(pa.string()))
    values: list[Any]
    if types.is_struct(kind) and kind.num_fields:
        # A struct has every key of every row, null where the row had none.
        names = [field.name for field in kind]
        columns = list(map(column_values, array.flatten()))
        values = list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))
        for name, column in zip(names, columns, strict=True):
            for row in compress(values, map(is_, column, repeat(None))):
                row.pop(name, None)
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_map(kind):
        offsets = array.offsets.to_pylist() if len(array) else [0]
        first = offsets[0]
        items = column_values(array.values.slice(first, offsets[-1] - first))
        values = [items[start - first : stop - first] for start, stop in pairwise(offsets)]
        if types.is_map(kind):
            key, item = kind.key_field.name, kind.item_field.name
            values = [{str(pair[key]): pair.get(item) for pair in pairs} for pairs in values]
    else:
        return list(array.to_pylist())
    if array.null_count:
        present = array.is_valid().to_pylist()
        values = [value if valid else None for value, valid in zip(values, present, strict=True)]
    return values
