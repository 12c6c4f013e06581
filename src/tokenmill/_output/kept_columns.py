"""The columns that --keep-column copies from the input: their names, types and cells.

A column has one type in every shard: bool, int64, float64, string, a list of one of those, or json.
A json column holds each value as JSON text. It is used for objects, and for values of mixed types.
"""

from collections.abc import Iterable, Mapping
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import msgspec

from tokenmill._base.errors import UsageError
from tokenmill._output.batch import Cells, OutputRows
from tokenmill._output.trainer import Columns

_PYTHON_TYPES: dict[str, Any] = {"bool": bool, "int64": int, "float64": float, "string": str}
_SCALAR_TYPES = {kind: name for name, kind in _PYTHON_TYPES.items()} | {type(None): "null"}
# This is an int64 that a float64 cannot hold exactly.
_WIDE = "wide int64"


def kept_names(given: Iterable[str]) -> dict[str, str]:
    """Map each column's name in the output to its name or dotted path in the input."""
    names: dict[str, str] = {}
    for option in given:
        new, equals, old = option.partition("=")
        old = old if equals else new
        if not new or not old:
            raise UsageError(f'--keep-column cannot be "{option}"', "Write NAME, or NEW=NAME.")
        if names.setdefault(new, old) != old:
            raise UsageError(
                f'--keep-column gives two columns the name "{new}"', "Give each a name of its own."
            )
    return names


def type_of(value: object) -> str:
    """Return the narrowest type that holds one value, which must have come from JSON."""
    if isinstance(value, list):
        item = "json" if list in map(type, value) else reduce(_wider, map(type_of, value), "null")
        return "json" if item == "json" else f"list<{item}>"
    if type(value) is int and abs(value) > 2**53:
        return _WIDE if -(2**63) <= value < 2**63 else "json"
    return _SCALAR_TYPES.get(type(value), "json")


def column_type(types: Iterable[str]) -> str:
    """Return the type of a column whose values have these types."""
    return reduce(_wider, types, "null").replace(_WIDE, "int64").replace("null", "string")


def _wider(a: str, b: str) -> str:
    if a == b or "null" in (a, b):
        return b if a == "null" else a
    if a.startswith("list<") and b.startswith("list<"):
        item = _wider(a[5:-1], b[5:-1])
        return "json" if item == "json" else f"list<{item}>"
    other = b if a == "int64" else a
    return other if "int64" in (a, b) and other in ("float64", _WIDE) else "json"


def stored_type(column: str, packed: bool) -> str:
    """Return the type of the column's cells.

    A packed row has a list, with a value for each sample.
    """
    value = "string" if column == "json" else column
    return f"list<{value}>" if packed else value


def kept_columns(types: Mapping[str, str], packed: bool) -> Columns:
    return {
        name: partial(_cells, at, kind, packed) for at, (name, kind) in enumerate(types.items())
    }


def _cells(at: int, kind: str, packed: bool, batch: OutputRows) -> Cells:
    decode = _as_json_text if kind == "json" else msgspec.json.Decoder(_python_type(kind)).decode
    rows = [
        # Padding has no values.
        [decode(values[at]) for values in batch.kept[start:stop] if values]
        for start, stop in pairwise(batch.row_segments.tolist())
    ]
    return Cells(rows if packed else [value for [value] in rows], stored_type(kind, packed))


def _as_json_text(text: str) -> str | None:
    return None if text == "null" else text


def _python_type(kind: str) -> Any:
    if kind.startswith("list<"):
        return list[_python_type(kind[5:-1])] | None  # type: ignore[misc]
    return _PYTHON_TYPES[kind] | None
