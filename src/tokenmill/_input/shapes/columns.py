"""Looks up a row's columns, by name or by dotted path."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._config.reading import fold
from tokenmill._input.shapes.values import kind_of, quoted, shell_word, unpacked

_INDEX = re.compile(r"-?[0-9]{1,9}")
_ABSENT = object()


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
    """The column of that name, or else one that differs from it only in case or spacing."""
    if name in columns:
        return name
    return next(iter(columns_named([fold(name)], columns)), None)


def columns_named(names: Iterable[str], columns: Collection[Any]) -> list[str]:
    """The columns with any of these folded names, in the names' order."""
    return list(_columns_named(tuple(names), tuple(columns)))


@lru_cache(maxsize=256)
def _columns_named(names: tuple[str, ...], columns: tuple[Any, ...]) -> list[str]:
    folded = [(fold(column), column) for column in columns if isinstance(column, str)]
    return [column for name in dict.fromkeys(names) for key, column in folded if key == name]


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


def with_paths(row: Mapping[Any, Any], paths: Iterable[str]) -> Mapping[Any, Any]:
    """The row, with a column added for each of these dotted paths that it has."""
    values = {
        path: column_value(row, path, _ABSENT) for path in paths if not find_column(path, row)
    }
    return {**row, **{path: value for path, value in values.items() if value is not _ABSENT}}


def listed(columns: Iterable[object]) -> str:
    names = [quoted(column) for column in columns]
    return ", ".join(names[:30]) + (", ..." if len(names) > 30 else "") or "none"


@lru_cache(maxsize=1024)
def unused_column(column: str) -> Concern:
    return Concern(
        "unused_column",
        f"the column {quoted(column)} holds content that was not used. Name its field with "
        f"--column {shell_word(f'FIELD={column}')}, or ignore it with "
        f"--column {shell_word(f'{column}=')}",
    )
