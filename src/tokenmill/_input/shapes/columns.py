"""Which column of a row holds which field, and which hold content that goes unused."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._config.reading import fold
from tokenmill._input.shapes.known.catalogue import SHAPES
from tokenmill._input.shapes.unsupported import CHOSEN_COLUMNS, REJECTED_COLUMNS
from tokenmill._input.shapes.values import has_items, kind_of, quoted, unpacked

# A column under one of these names holds content, however short. Any other does if it is long.
_CONTENT_NAMES = {
    *("context", "system", "tools", "history", "reasoning", "reasoning_content", "thinking"),
    *("rationale", "explanation", "choices", "options", "passage", "documents"),
    *(name for shape in SHAPES.values() for names in shape.required.values() for name in names),
} - {*CHOSEN_COLUMNS, *REJECTED_COLUMNS}
_CONTENT_LENGTH = 100
_INDEX = re.compile(r"-?[0-9]{1,9}")


def as_row(value: object) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return {"messages": value}
    raise RowError(
        f"the row is {kind_of(value)}, not an object",
        'Write each row as an object, such as {"messages": [...]} or {"text": "..."}.',
    )


def find_column(name: str, columns: Collection[Any]) -> str | None:
    if name in columns:
        return name
    return next(iter(columns_named([fold(name)], columns)), None)


def column_value(row: object, name: str, default: Any = None) -> Any:
    """The value in a row's column, or at a dotted path such as `response.choices.0.message`.

    A column of exactly that name wins over a path. A path may lead through a cell of JSON text.
    """
    if not isinstance(row, dict | list):
        try:
            row = unpacked(row, name)
        except RowError:
            return default
    first, dot, rest = name.partition(".")
    if isinstance(row, Mapping):
        if (column := find_column(name, row)) is not None:
            return row[column]
        if dot and (column := find_column(first, row)) is not None:
            return column_value(row[column], rest, default)
    elif isinstance(row, list | tuple) and _INDEX.fullmatch(first):
        index = int(first)
        if -len(row) <= index < len(row):
            return column_value(row[index], rest, default) if dot else row[index]
    return default


def columns_named(names: Iterable[str], columns: Collection[Any]) -> list[str]:
    """The columns with any of these folded names, in the names' order."""
    folded = [(fold(column), column) for column in columns if isinstance(column, str)]
    return [column for name in dict.fromkeys(names) for key, column in folded if key == name]


def listed(columns: Iterable[object]) -> str:
    names = [quoted(column) for column in columns]
    return ", ".join(names[:30]) + (", ..." if len(names) > 30 else "") or "none"


def is_content_name(column: str) -> bool:
    # The readers call a header's second "answer" "answer (2)".
    return fold(column.partition(" (")[0]) in _CONTENT_NAMES


def holds_content(value: object, named_as_content: bool) -> bool:
    if named_as_content:
        return has_items(value)
    return isinstance(value, str) and len(value) >= _CONTENT_LENGTH and "://" not in value[:10]


def unused_column(column: str) -> Concern:
    name = quoted(column)[1:-1]
    return Concern(
        "unused_column",
        f'the column "{name}" holds content that was not used. Name its field with '
        f"--column FIELD={name}, or ignore it with --column {name}=",
    )
