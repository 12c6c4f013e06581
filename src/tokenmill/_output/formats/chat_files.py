"""Exported rows as Parquet, in which a column has one type."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
from pyarrow import parquet

from tokenmill._base.json_text import json_bytes
from tokenmill._output.chat_rows import COLUMNS, Json
from tokenmill._output.formats.tables import arrow_type
from tokenmill._output.kept_columns import stored_type

_BATCH_BYTES = 16 << 20
_FUNCTION = pa.struct([("name", pa.string()), ("arguments", pa.string())])
_CALLS = pa.list_(pa.struct([("id", pa.string()), ("type", pa.string()), ("function", _FUNCTION)]))
_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
# No two tools need have the same parameters, so these are JSON text.
_AS_TEXT = ("tools", "chat_template_kwargs")


def schema_of(lines: Iterable[bytes], kept: Mapping[str, str]) -> pa.Schema:
    """Messages are structs if each key has one simple type, and otherwise Parquet's JSON."""
    columns: dict[str, type] = {}
    keys: dict[str, set[type]] = {}
    for row in map(msgspec.json.decode, lines):
        for name, value in row.items():
            columns[name] = type(value)
            for message in value if type(value) is list and name in COLUMNS[:-2] else ():
                for key, inner in message.items():
                    keys.setdefault(key, set()).add(type(inner))
    types = {key: _type_of(key, own - {type(None)}) for key, own in keys.items()}
    is_regular = None not in types.values()
    messages = pa.list_(pa.struct(types.items()) if is_regular else pa.json_())
    own = {
        name: pa.string() if name in _AS_TEXT else _SCALARS.get(columns[name], messages)
        for name in COLUMNS
        if name in columns
    }
    return pa.schema(own | {n: arrow_type(stored_type(kind, False)) for n, kind in kept.items()})


def _type_of(key: str, seen: set[type]) -> pa.DataType | None:
    if key == "tool_calls":
        return _CALLS
    return _SCALARS.get(next(iter(seen), str)) if len(seen) < 2 else None


def write_parquet(file: BinaryIO, lines: Iterable[bytes], schema: pa.Schema) -> None:
    with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for rows in _batches(lines):
            columns = [_column([row.get(f.name) for row in rows], f.type) for f in schema]
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))


def _batches(lines: Iterable[bytes]) -> Iterator[list[Json]]:
    rows, size = [], 0
    for line in lines:
        rows.append(msgspec.json.decode(line))
        if (size := size + len(line)) >= _BATCH_BYTES:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    as_text: Callable[[object], str] = lambda value: json_bytes(value).decode()  # noqa: E731
    if kind == pa.list_(pa.json_()):
        texts = [list(map(as_text, messages)) for messages in values]
        return pa.array(texts, pa.list_(pa.string())).cast(kind)
    if kind == pa.string():
        values = [v if v is None or type(v) is str else as_text(v) for v in values]
    return pa.array(values, kind)
