"""Which shape a file's rows have. Where two readings are possible, or none, the user is asked."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

from tokenmill._base.errors import RowError, TokenmillError, UsageError, suggest
from tokenmill._config.reading import Reading, fold
from tokenmill._input.shapes.columns import as_row, columns_named, find_column, listed
from tokenmill._input.shapes.feedback import kind_of_rows
from tokenmill._input.shapes.known.catalogue import SHAPES
from tokenmill._input.shapes.known.preference import PREFERENCE
from tokenmill._input.shapes.messages.turns import known_roles
from tokenmill._input.shapes.shape import Schema, Shape
from tokenmill._input.shapes.unsupported import check_not_a_pair, has_pair
from tokenmill._input.shapes.values import is_missing, quoted

_Rows = list[Mapping[Any, Any]]


class _Candidate(NamedTuple):
    shape: Shape
    # The column of each required field.
    columns: dict[str, str]
    # The positions of the rows that can be read this way.
    rows: frozenset[int]


def detect(values: list[object], reading: Reading, file_name: str) -> Schema:
    roles = known_roles(reading.role)
    named = {fold(field): column for field, column in reading.column.items() if column}
    ignored = frozenset(fold(column) for column, name in reading.column.items() if not name)
    shapes = _allowed_shapes(reading.schema, named)
    role_key, content_key = named.pop("role", None), named.pop("content", None)
    try:
        rows = _rows(values)
        found = Counter(column for row in rows for column in row if isinstance(column, str))
        named = {field: _named_column(field, name, found) for field, name in named.items()}
        free = [c for c in found if fold(c) not in ignored and c not in named.values()]
        shapes = _pairs_or_not(shapes, [c for c in free if 2 * found[c] > len(rows)])
        candidates = [c for shape in shapes for c in _candidates(shape, rows, free, named)]
        if not candidates:
            _check_not_wrapped(rows, named)
            raise _no_shape(shapes, list(found), named)
        shape, columns, _ = _choose(candidates, list(found), free)
    except RowError as error:
        raise TokenmillError(f"{file_name}: {error.cause}", error.remedy) from None
    return Schema(
        shape.name,
        {**columns, **named},
        ignored,
        roles,
        role_key or shape.message_keys[0],
        content_key or shape.message_keys[1],
        kind_of_rows(shape, rows, free, named),
        reading.chosen_only,
    )


def _pairs_or_not(shapes: list[Shape], usual_columns: list[str]) -> list[Shape]:
    """Rows with both sides are pairs, whatever else their columns would fit."""
    if PREFERENCE in shapes and (len(shapes) == 1 or has_pair(usual_columns)):
        return [PREFERENCE]
    check_not_a_pair(usual_columns)
    return [shape for shape in shapes if shape is not PREFERENCE]


def _allowed_shapes(name: str | None, named: dict[str, str]) -> list[Shape]:
    if name is not None and fold(name) not in SHAPES:
        raise UsageError(f'--schema: no shape is called "{name}"', suggest(name, SHAPES))
    shapes = list(SHAPES.values()) if name is None else [SHAPES[fold(name)]]
    for field in named:
        having = [shape for shape in shapes if field in shape.required or field in shape.optional]
        if not having:
            owner = f"the {shapes[0].name} shape" if len(shapes) == 1 else "this data"
            known = {field for shape in shapes for field in (*shape.required, *shape.optional)}
            raise UsageError(f'--column: "{field}" is no field of {owner}', suggest(field, known))
        shapes = having
    return shapes


def _rows(values: list[object]) -> _Rows:
    rows = []
    for value in values:
        with suppress(RowError):
            rows.append(as_row(value))
    # With no object among them, the first value's own error says what is wrong.
    return rows or [as_row(value) for value in values]


def _named_column(field: str, name: str, found: Counter[str]) -> str:
    if (column := find_column(name, found)) is None:
        raise RowError(
            f'there is no column "{name}" (--column {field}={name})',
            f"Columns found: {listed(found)}.",
        )
    return column


def _candidates(
    shape: Shape, rows: _Rows, free: list[str], named: dict[str, str]
) -> list[_Candidate]:
    choices = [
        [named[field]] if field in named else columns_named(usual, free)
        for field, usual in shape.required.items()
    ]
    candidates = []
    for chosen in product(*choices):
        columns = dict(zip(shape.required, chosen, strict=True))
        readable = frozenset(
            position
            for position, row in enumerate(rows)
            if not any(is_missing(row.get(column)) for column in chosen)
            and shape.fits({field: row[column] for field, column in columns.items()})
        )
        candidates.append(_Candidate(shape, columns, readable))
    return candidates


def _choose(candidates: list[_Candidate], found: list[str], free: list[str]) -> _Candidate:
    most = max(len(candidate.rows) for candidate in candidates)
    if most == 0:
        # The names fit and the values do not: each row will say what is wrong with it.
        return candidates[0]
    # A few broken rows must not hand the file to another reading.
    likely = [candidate for candidate in candidates if 2 * len(candidate.rows) >= most]
    # Beside a chat's columns, `text` is that chat already formatted for some model.
    likely = [c for c in likely if c.shape.name != "text"] or likely
    likely = [c for c in likely if not any(_beats(other, c, free) for other in likely)]
    best = max(likely, key=lambda candidate: len(candidate.rows))
    # Readings of different rows are no choice: the file is mixed, and the odd rows are invalid.
    rivals = [c for c in likely if c is best or c.rows & best.rows]
    if len(rivals) == 1:
        return best
    raise RowError(
        f"the rows can be read in more than one way; the columns are {listed(found)}",
        "\n".join(["Say which:", *(f"  {_options(rival)}" for rival in rivals)]),
    )


def _beats(one: _Candidate, other: _Candidate, free: list[str]) -> bool:
    if one.shape is other.shape:
        return _has_usual_names(one) and not _has_usual_names(other)
    return _explained(other, free) < _explained(one, free)


def _has_usual_names(candidate: _Candidate) -> bool:
    required = candidate.shape.required
    return all(fold(column) == required[field][0] for field, column in candidate.columns.items())


def _explained(candidate: _Candidate, free: list[str]) -> set[str]:
    """The columns that this reading accounts for, of those that the user did not name."""
    shape = candidate.shape
    optional = [name for usual in shape.optional.values() for name in usual]
    required = set(candidate.columns.values()).intersection(free)
    return required.union(columns_named([*optional, *shape.spare], free))


def _options(candidate: _Candidate) -> str:
    columns = [
        f"--column {field}={column if column.isidentifier() else quoted(column)}"
        for field, column in candidate.columns.items()
    ]
    return " ".join([f"--schema {candidate.shape.name}", *columns])


def _check_not_wrapped(rows: _Rows, named: dict[str, str]) -> None:
    if len(rows) != 1 or named:
        return
    for column, value in rows[0].items():
        if isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict):
            raise RowError(
                f"the file is one object, with a list under {quoted(column)}",
                f"If that list holds the rows, pass it alone: jq '.{quoted(column)}' FILE\n"
                f"If it is one chat: --column messages={quoted(column)}",
            )


def _no_shape(shapes: list[Shape], found: list[str], named: dict[str, str]) -> RowError:
    if len(shapes) == 1:
        [shape] = shapes
        absent = [
            field
            for field, usual in shape.required.items()
            if field not in named and not columns_named(usual, found)
        ]
        return RowError(
            f"the {shape.name} shape needs {listed(absent or shape.required)}; "
            f"the columns are {listed(found)}",
            "Say where it is: "
            + " ".join(f"--column {field}=NAME" for field in absent or shape.required),
        )
    return RowError(
        f"no known shape has the columns {listed(found)}",
        "Say where the fields are, with one of:\n"
        "  --column prompt=NAME --column completion=NAME\n"
        "  --column messages=NAME\n"
        "  --column text=NAME",
    )
