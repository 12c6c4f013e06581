"""Chooses a file's shape from its first rows.

If no shape fits, or more than one does, the error lists the options that would settle it.
"""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from tokenmill._base.errors import RowError, TokenmillError, UsageError, suggest
from tokenmill._config.reading import Reading, fold
from tokenmill._input.shapes.columns import as_row, columns_named, find_column, listed, with_paths
from tokenmill._input.shapes.feedback import kind_of_rows
from tokenmill._input.shapes.known.api import (
    API,
    awaits_answer,
    flattened,
    has_response,
    is_request,
    is_response,
)
from tokenmill._input.shapes.known.catalogue import SHAPES
from tokenmill._input.shapes.known.completion import has_turns
from tokenmill._input.shapes.known.message_list import AGENT_LOG, MESSAGES
from tokenmill._input.shapes.known.preference import PREFERENCE, SWIFT_PREFERENCE
from tokenmill._input.shapes.known.text import TEXT
from tokenmill._input.shapes.known.tokens import MARKING_COLUMNS, TOKENS
from tokenmill._input.shapes.known.transcript import TRANSCRIPT
from tokenmill._input.shapes.messages.chats import ANSWER_COLUMNS
from tokenmill._input.shapes.messages.tools import read_given_tools
from tokenmill._input.shapes.messages.turns import known_roles
from tokenmill._input.shapes.shape import FileShape, Shape
from tokenmill._input.shapes.unsupported import check_not_a_log, check_not_a_pair, has_pair
from tokenmill._input.shapes.values import is_empty, is_missing, quoted, shell_word

_Rows = list[Mapping[Any, Any]]

# These do not compete on their columns. Each is chosen by a rule of its own, or by the user.
_SPECIAL_SHAPES = (AGENT_LOG, PREFERENCE, SWIFT_PREFERENCE, API, TRANSCRIPT)
_SPEAKER_COLUMNS = ("role", "speaker", "from", "author", "sender")
_CHAT_ID = re.compile("chat|conv|dialog|session|thread|tree")


class _Candidate(NamedTuple):
    """One way to read the rows: a shape, and a column for each of its required fields."""

    shape: Shape
    columns: dict[str, str]
    # The rows at these positions can be read this way.
    rows: frozenset[int]


def detect(values: list[object], reading: Reading, file_name: str) -> FileShape:
    roles = known_roles(reading.role)
    named = {fold(field): column for field, column in reading.column.items() if column}
    ignored = frozenset(fold(column) for column, name in reading.column.items() if not name)
    shapes = _allowed_shapes(reading.schema, named)
    role_key, content_key = named.pop("role", None), named.pop("content", None)
    try:
        rows = _rows(values, reading.where)
        if paths := [name for name in named.values() if "." in name]:
            rows = [with_paths(row, paths) for row in rows]
        if shapes == [API]:
            rows = list(map(flattened, rows))
        found = Counter(column for row in rows for column in row if isinstance(column, str))
        # An entry of dataset_info.json may name an optional column that a file does not have.
        may_lack = shapes[0].optional if reading.dataset_info else ()
        named = {
            field: _named_column(field, name, found)
            for field, name in named.items()
            if field not in may_lack or find_column(name, found)
        }
        free = [c for c in found if fold(c) not in ignored and c not in named.values()]
        if not (reading.schema or named):
            check_not_a_log(found)
        if not (reading.schema or reading.group_by or "text" in named):
            _check_not_one_message_a_row(rows, free, roles)
        shape, columns, _ = _best_candidate(shapes, rows, found, free, named)
    except RowError as error:
        raise TokenmillError(f"{file_name}: {error.cause}", error.remedy) from None
    return FileShape(
        shape.name,
        {**columns, **named},
        ignored,
        roles,
        role_key or shape.message_keys[0],
        content_key or shape.message_keys[1],
        kind_of_rows(shape, rows, [] if reading.dataset_info else free, named, reading.chosen_only),
        reading.chosen_only,
        reading.where,
        read_given_tools(reading.tools) if reading.tools else None,
        named_fields_only=reading.dataset_info is not None,
        is_detected=not (reading.schema or named or reading.dataset_info),
    )


def _best_candidate(
    shapes: list[Shape], rows: _Rows, found: Counter[str], free: list[str], named: dict[str, str]
) -> _Candidate:
    may_be_api = API in shapes
    shapes = _competing_shapes(shapes, rows, [c for c in free if 2 * found[c] > len(rows)], named)
    readings = _readings(tuple(shapes), tuple(free), tuple(named.items()))
    candidates = [_candidate(shape, columns, rows) for shape, columns in readings]
    best = _choose(candidates, list(found), free) if candidates else None
    if may_be_api and (best is None or best.shape not in _SPECIAL_SHAPES):
        wanted = [{c: row[c] for c in [*free, *named.values()] if c in row} for row in rows]
        if _are_requests(best, wanted):
            columns = best.columns if best and best.shape is MESSAGES else {}
            return _Candidate(API, columns, frozenset())
    if best is None or not best.rows:
        _check_not_responses(rows)
    if best is None:
        _check_not_wrapped(rows, named)
        raise _no_shape(shapes, list(found), named)
    return best


def _competing_shapes(
    shapes: list[Shape], rows: _Rows, usual_columns: list[str], named: dict[str, str]
) -> list[Shape]:
    """Narrow the allowed shapes by the columns that most rows have."""
    if AGENT_LOG in shapes and {"log_format", "messages"} <= {*usual_columns}:
        return [AGENT_LOG]
    if len(shapes) == 1 and shapes[0] in _SPECIAL_SHAPES:
        return shapes
    # Rows with both sides are pairs, whatever else their columns would fit.
    if PREFERENCE in shapes and has_pair(usual_columns):
        return [PREFERENCE]
    check_not_a_pair(usual_columns)
    if SWIFT_PREFERENCE in shapes and "chosen" not in named:
        sides = [columns_named(n, usual_columns) for n in SWIFT_PREFERENCE.required.values()]
        filled = sum(any(not is_empty(row.get(column)) for column in sides[1]) for row in rows)
        if sides[0] and 2 * filled > len(rows):
            return [SWIFT_PREFERENCE]
    if PREFERENCE in shapes and named.keys() & PREFERENCE.required:
        return [PREFERENCE]
    return [shape for shape in shapes if shape not in _SPECIAL_SHAPES] or shapes[:1]


def _are_requests(best: _Candidate | None, rows: list[dict[str, Any]]) -> bool:
    """Decide whether to read the rows as API requests, and not in the best other shape."""
    if best is not None and best.shape is MESSAGES and best.rows:
        return any(
            awaits_answer(row.get(best.columns["messages"])) for row in rows if has_response(row)
        )
    if best is not None and best.shape is TOKENS and any(map(is_request, rows)):
        return True
    if best is not None and best.shape is TEXT and best.rows:
        # Beside a chat's columns, `text` is that chat already formatted for some model.
        return all(
            has_turns(row.get("input")) and columns_named(ANSWER_COLUMNS, row) for row in rows
        )
    return sum(map(is_request, rows)) > (len(best.rows) if best else 0)


def _allowed_shapes(name: str | None, named: dict[str, str]) -> list[Shape]:
    """Return the shapes that --schema allows, and that have every field which --column names."""
    if name is not None and fold(name) not in SHAPES:
        raise UsageError(f'--schema: no shape is called "{name}"', suggest(name, SHAPES))
    shapes = list(SHAPES.values()) if name is None else [SHAPES[fold(name)]]
    for field in named:
        having = [shape for shape in shapes if field in shape.required or field in shape.optional]
        if not having:
            owner = f"the {shapes[0].name} shape" if len(shapes) == 1 else "this data"
            known = {field for shape in shapes for field in (*shape.required, *shape.optional)}
            raise UsageError(
                f'--column: "{field}" is not a field of {owner}', suggest(field, known)
            )
        shapes = having
    return shapes


def _rows(values: list[object], where: str | None) -> _Rows:
    rows: _Rows = []
    for value in values:
        if type(value) is dict:
            rows.append(value)
            continue
        with suppress(RowError):
            rows.append(as_row(value))
    if where:
        from tokenmill._input.shapes.where import compiled_where

        # The rows that --where drops may have another shape.
        keeps, matching = compiled_where(where).keeps, []
        for row in rows:
            with suppress(RowError):
                matching += [row] if keeps(row) else []
        rows = matching or rows
    # If no value is a row, raise the first one's error.
    return rows or [as_row(value) for value in values]


def _named_column(field: str, name: str, found: Counter[str]) -> str:
    if (column := find_column(name, found)) is None:
        raise RowError(
            f"there is no column {quoted(name)} (--column {shell_word(f'{field}={name}')})",
            f"Columns found: {listed(found)}.",
        )
    return column


@lru_cache(maxsize=64)
def _readings(
    shapes: tuple[Shape, ...], free: tuple[str, ...], named: tuple[tuple[str, str], ...]
) -> list[tuple[Shape, dict[str, str]]]:
    """List every way to give a shape its required columns. A folder's files mostly share these."""
    given, readings = dict(named), []
    for shape in shapes:
        choices = [
            [given[field]] if field in given else columns_named(usual, free)
            for field, usual in shape.required.items()
        ]
        for chosen in product(*choices):
            readings.append((shape, dict(zip(shape.required, chosen, strict=True))))
    return readings


def _candidate(shape: Shape, columns: dict[str, str], rows: _Rows) -> _Candidate:
    readable = []
    for position, row in enumerate(rows):
        fields = {field: row.get(column) for field, column in columns.items()}
        if not any(map(is_missing, fields.values())) and shape.fits(fields):
            readable.append(position)
    return _Candidate(shape, columns, frozenset(readable))


def _choose(candidates: list[_Candidate], found: list[str], free: list[str]) -> _Candidate:
    most = max(len(candidate.rows) for candidate in candidates)
    if most == 0 or len(candidates) == 1:
        # If the names fit and the values do not, converting reports what is wrong with each row.
        return candidates[0]
    # Keep any candidate that reads half as many rows as the best, so a few bad rows decide nothing.
    likely = [candidate for candidate in candidates if 2 * len(candidate.rows) >= most]
    # Beside a chat's columns, tokens or `text` are that chat as it was made for some model. Beside
    # a text, tokens are read if they say what to train.
    has_marks = columns_named(MARKING_COLUMNS, free)
    for derived in (TEXT, TOKENS) if has_marks else (TOKENS, TEXT):
        likely = [c for c in likely if c.shape is not derived] or likely
    likely = [c for c in likely if not any(_beats(other, c, free) for other in likely)]
    best = max(likely, key=lambda candidate: len(candidate.rows))
    # Only a candidate that reads the same rows is a rival. If they read different rows, the file
    # mixes shapes, and the rows of the rarer one will be invalid.
    rivals = [c for c in likely if c is best or c.rows & best.rows]
    if len(rivals) == 1:
        return best
    raise RowError(
        f"the rows can be read in more than one way; the columns are {listed(found)}",
        "\n".join(["Say which:", *(f"  {_options(rival)}" for rival in rivals)]),
    )


def _beats(one: _Candidate, other: _Candidate, free: list[str]) -> bool:
    """A candidate wins with its shape's usual names, or by using more of the same columns."""
    if one.shape is other.shape:
        return _has_usual_names(one) and not _has_usual_names(other)
    return _explained(other, free) < _explained(one, free)


def _has_usual_names(candidate: _Candidate) -> bool:
    required = candidate.shape.required
    return all(fold(column) == required[field][0] for field, column in candidate.columns.items())


def _explained(candidate: _Candidate, free: list[str]) -> set[str]:
    """Return the columns that the user did not name and that this candidate has a use for."""
    shape = candidate.shape
    optional = [name for usual in shape.optional.values() for name in usual]
    required = set(candidate.columns.values()).intersection(free)
    return required.union(columns_named([*optional, *shape.spare], free))


def _options(candidate: _Candidate) -> str:
    columns = [
        f"--column {shell_word(f'{field}={column}')}" for field, column in candidate.columns.items()
    ]
    return " ".join([f"--schema {candidate.shape.name}", *columns])


def _check_not_one_message_a_row(rows: _Rows, free: list[str], roles: dict[str, str]) -> None:
    """Read as texts, such rows would train the user's words as well as the answers."""
    if not (speakers := columns_named(_SPEAKER_COLUMNS, free)):
        return
    chat_columns = [
        name for shape in SHAPES.values() for name in shape.required.get("messages", ())
    ]
    answer_columns = [name for name in ANSWER_COLUMNS if name != "a"]
    if columns_named([*chat_columns, *answer_columns], free):
        return
    for speaker in speakers:
        spoken = Counter(roles.get(fold(str(row.get(speaker)))) for row in rows)
        if spoken["user"] and spoken["assistant"] and 2 * spoken[None] < len(rows):
            ids = [c for c in free if _CHAT_ID.search(fold(c)) or fold(c).endswith("id")]
            # A chat's id repeats, and a message's does not.
            ids = [c for c in ids if len({str(row.get(c)) for row in rows}) < len(rows)]
            best = max(ids, key=lambda column: bool(_CHAT_ID.search(fold(column))), default=None)
            has_text = bool(columns_named(["text"], free))
            if has_text and best is None and fold(speaker) != "role":
                # Nothing says that these texts form chats. The speaker is reported as unused.
                return
            remedy = f"Name the column of the chat's id: --group-by {shell_word(best or 'COLUMN')}"
            if has_text:
                remedy += "\nTo train each row as plain text: --schema text"
            raise RowError(f"each row is one message, with its role in {quoted(speaker)}", remedy)


def _check_not_responses(rows: _Rows) -> None:
    if any(map(is_request, rows)):
        return
    if rows and all(
        row.get("role") != "user" and (is_response(row) or has_response(row)) for row in rows
    ):
        raise RowError(
            "the rows are an API's responses, without the requests that they answer",
            'Save each with its request, as {"request": ..., "response": ...}. '
            "A batch's results match its requests by custom_id.",
        )


def _check_not_wrapped(rows: _Rows, named: dict[str, str]) -> None:
    if len(rows) != 1 or named:
        return
    for column, value in rows[0].items():
        if isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict):
            path = shell_word(f".{quoted(column)}")
            raise RowError(
                f"the file is one object, with a list under {quoted(column)}",
                f"If that list holds the rows, pass it alone: jq {path} FILE\n"
                f"If it is one chat: --column {shell_word(f'messages={column}')}",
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
