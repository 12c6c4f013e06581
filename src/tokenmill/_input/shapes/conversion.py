"""Converts a block's rows. Each row becomes a record, or is listed with the reason why not."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from msgspec import Struct, structs

from tokenmill._base.chat import Chat, Record
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._config.reading import Reading, fold
from tokenmill._input.shapes.columns import (
    as_row,
    columns_named,
    find_column,
    listed,
    unused_column,
    with_paths,
)
from tokenmill._input.shapes.detection import detect
from tokenmill._input.shapes.feedback import is_labelled_bad, with_feedback
from tokenmill._input.shapes.known.catalogue import SHAPES
from tokenmill._input.shapes.known.message_list import AGENT_LOG, MESSAGES
from tokenmill._input.shapes.known.text import TEXT
from tokenmill._input.shapes.messages.turns import known_roles
from tokenmill._input.shapes.shape import FileShape, Row, Shape
from tokenmill._input.shapes.unsupported import CHOSEN_COLUMNS, REJECTED_COLUMNS, check_not_a_pair
from tokenmill._input.shapes.unused import holds_text, unused_inside
from tokenmill._input.shapes.values import as_variable, has_items, is_empty, is_missing, quoted

# An unused column with one of these names is reported even if it holds only a number.
_CONTENT_NAMES = {
    *("context", "system", "history", "rationale", "explanation", "choices", "options", "passage"),
    *(name for shape in SHAPES.values() for names in shape.required.values() for name in names),
}
# This matches the end of "answer 2", or of "answer (2)", which is our name for a repeated column.
_NUMBERING = re.compile(r"[_.]?\(?[0-9]+\)?$")
# LLaMA-Factory reads these fields even if an entry of dataset_info.json does not name them.
_DEFAULT_FIELDS = ("input", "prompt")

FILTERED = RowError("--where is false for it", reason="filtered")
_LABELLED_BAD = RowError("the answer is labelled bad", reason="labelled_bad")
_TOO_DEEP = RowError("the row is nested too deeply", "Flatten it.")


class Logged(Struct, frozen=True, gc=False):
    """What a log says of its row's answers. The fields are as in `Row`."""

    responses: int
    cut_off: str | None
    run: Literal["main", "side"] | None


class Records(Struct):
    """What became of a list of rows. Each row is known by its position in that list."""

    records: list[Record] = []
    positions: list[int] = []
    invalid: list[tuple[int, str]] = []
    # These rows are valid but left out, as those that fail --where are.
    unwanted: dict[int, RowError] = {}
    # They are still converted where they can be, since other rows may repeat their answers.
    unwanted_records: dict[int, Record] = {}
    concerns: list[tuple[Concern, int]] = []
    logged: dict[int, Logged] = {}
    # For each name that --where reads, this says whether any of these rows has it.
    where_names: dict[str, bool] = {}


class _ColumnUses(NamedTuple):
    """What each column is for. It is worked out once for all rows that have the same columns."""

    # Each pair is a field and its column.
    required: list[tuple[str, str]]
    optional: list[tuple[str, str]]
    # These go to the chat template as variables.
    variables: list[str]
    # Each unused column comes with whether its name alone says that it holds content.
    unused: list[tuple[str, bool]]
    # Only some dotted paths of these columns are read.
    partly_used: list[str]


def to_records(
    rows: list[object],
    file_shape: FileShape,
    template_variables: frozenset[str] = frozenset(),
    template_words: frozenset[str] | None = None,
    skipped: Iterable[int] = (),
    unredacted: list[object] | None = None,
    result: Records | None = None,
) -> Records:
    """Convert rows of one file, except those at the `skipped` positions.

    A column named in `template_variables` goes to the template, as in `chat_template_kwargs`.
    A key of a message is not reported as unused if it is among `template_words`, the words of the
    template's source. --where reads the `unredacted` rows, if they are given. `result` may have
    rows that are unwanted already.
    """
    shape = SHAPES[file_shape.name]
    result = result or Records()
    if file_shape.where:
        apply_where(unredacted or rows, file_shape.where, result)
    skipped = {*skipped, *dict(result.invalid)}
    paths = [column for column in file_shape.columns.values() if "." in column]
    used = {*map(fold, [*paths, *result.where_names]), *file_shape.ignored}
    used.update(file_shape.kept_columns)
    convert, prepare, is_plain = shape.convert, shape.prepare, file_shape.holds == "plain"
    named = {*file_shape.columns.values()}
    # Rows differ in their columns: an optional one may first appear long after detection.
    known_uses: dict[tuple[Any, ...], _ColumnUses] = {}
    for position, value in enumerate(rows):
        if position in skipped:
            continue
        try:
            cells = value if type(value) is dict else as_row(value)
            if paths:
                cells = with_paths(cells, paths)
            if prepare:
                cells = prepare(cells)
            if None in cells.values():
                # In a table, a row has every other row's columns too, as nulls.
                if other := _own_shape(cells, file_shape):
                    _add_in_own_shape(
                        result, position, cells, other, template_variables, template_words
                    )
                    continue
                cells = {c: v for c, v in cells.items() if v is not None or c in named}
            columns = tuple(cells)
            if (uses := known_uses.get(columns)) is None:
                uses = _column_uses(columns, shape, file_shape, template_variables, used)
                known_uses[columns] = uses
            row = Row(_fields(cells, uses), file_shape, template_words, (), uses.optional)
            record = convert(row)
            record = record if is_plain else with_feedback(record, row)
        except (RowError, RecursionError) as error:
            _refuse(result, position, error if isinstance(error, RowError) else _TOO_DEEP)
            continue
        if row.responses or row.cut_off or row.run:
            result.logged[position] = Logged(row.responses, row.cut_off, row.run)
        if file_shape.holds == "rated" and is_labelled_bad(row):
            _refuse(result, position, _LABELLED_BAD)
        if position in result.unwanted:
            result.unwanted_records[position] = record
            continue
        result.records.append(record)
        result.positions.append(position)
        if uses.unused or uses.partly_used:
            _warn_of_unused(cells, uses, used, row)
        for concern in row.concerns:
            result.concerns.append((concern, position))
    return result


def _own_shape(cells: Mapping[Any, Any], file_shape: FileShape) -> FileShape | None:
    """Return the shape of a row that has nulls where the file's shape has its fields."""
    is_null = all(cells.get(column, "") is None for column in file_shape.columns.values())
    if not (file_shape.is_detected and file_shape.columns and is_null):
        return None
    try:
        own = detect([{c: v for c, v in cells.items() if v is not None}], Reading(), "")
    except TokenmillError:
        return None
    # Beside a chat's columns, `text` is a description or the chat already formatted.
    if own.name == TEXT.name or own.holds != file_shape.holds:
        return None
    keys = {"role_key": own.role_key, "content_key": own.content_key}
    return structs.replace(file_shape, name=own.name, columns=own.columns, where=None, **keys)


def _add_in_own_shape(
    result: Records,
    position: int,
    cells: Mapping[Any, Any],
    shape: FileShape,
    template_variables: frozenset[str],
    template_words: frozenset[str] | None,
) -> None:
    shape = structs.replace(
        shape, kept_columns=(*shape.kept_columns, *map(fold, result.where_names))
    )
    own = to_records([cells], shape, template_variables, template_words)
    for error in [*own.unwanted.values(), *(RowError(detail) for _, detail in own.invalid)]:
        _refuse(result, position, error)
    if own.logged:
        result.logged[position] = own.logged[0]
    if position in result.unwanted:
        result.unwanted_records |= dict(zip([position], own.records, strict=False))
        return
    result.records += own.records
    result.positions += [position] * len(own.records)
    result.concerns += [(concern, position) for concern, _ in own.concerns]


def _refuse(result: Records, position: int, error: RowError) -> None:
    # A row that fails --where may have any shape.
    if error.reason != "invalid":
        result.unwanted.setdefault(position, error)
    elif position not in result.unwanted:
        result.invalid.append((position, error.detail))


def apply_where(rows: list[object], expression: str, result: Records) -> None:
    from tokenmill._input.shapes.where import compiled_where

    where = compiled_where(expression)
    unseen = where.names
    for position, value in enumerate(rows):
        try:
            cells = as_row(value)
            if unseen and (seen := where.names_in(cells, unseen)):
                unseen = [name for name in unseen if name not in seen]
            if not where.keeps(cells):
                result.unwanted[position] = FILTERED
        except RowError as error:
            _refuse(result, position, error)
    result.where_names = {name: name not in unseen for name in where.names}


def _column_uses(
    columns: tuple[Any, ...],
    shape: Shape,
    file_shape: FileShape,
    template_variables: frozenset[str],
    used: set[str],
) -> _ColumnUses:
    free = [c for c in columns if isinstance(c, str) and fold(c) not in file_shape.ignored]
    found = {}
    for name, wanted in file_shape.columns.items():
        if (column := find_column(wanted, free)) is not None:
            found[name] = column
        elif name in shape.required:
            raise RowError(
                f"the row has no {quoted(wanted)}; its columns are {listed(columns)}",
                f"The file's shape is {shape.name}: keep rows of another shape in another file.",
            )
    free = [column for column in free if column not in found.values()]
    for name, usual in shape.optional.items():
        is_left_out = file_shape.named_fields_only and name not in _DEFAULT_FIELDS
        if name in file_shape.columns or is_left_out:
            continue
        if matches := columns_named(usual, free):
            found[name] = matches[0]
            free.remove(matches[0])
    # The other columns of a log are facts about the run, which are there for --where.
    free = [] if shape is AGENT_LOG else [c for c in free if fold(c) not in shape.spare]
    check_not_a_pair(free)
    if columns_named(CHOSEN_COLUMNS, file_shape.columns.values()):
        # A user who names the chosen side as a field means to leave the other out.
        free = [column for column in free if fold(column) not in REJECTED_COLUMNS]
    takes_variables = "chat_template_kwargs" in shape.optional and not file_shape.named_fields_only
    variables = [column for column in free if takes_variables and column in template_variables]
    free = [column for column in free if column not in variables and fold(column) not in used]
    partly_used = [c for c in free if any(path.startswith(f"{fold(c)}.") for path in used)]
    return _ColumnUses(
        [(name, found[name]) for name in shape.required],
        [(name, column) for name, column in found.items() if name not in shape.required],
        variables,
        [(c, _NUMBERING.sub("", fold(c)) in _CONTENT_NAMES) for c in free if c not in partly_used],
        partly_used,
    )


def _fields(cells: Mapping[Any, Any], uses: _ColumnUses) -> dict[str, Any]:
    fields = {}
    for name, column in uses.required:
        fields[name] = cells[column]
    for name, column in uses.optional:
        if not is_missing(cells[column]):
            fields[name] = cells[column]
    if uses.variables:
        given = (name for name in uses.variables if not is_empty(cells[name]))
        fields["variables"] = {name: as_variable(cells[name], f'"{name}"') for name in given}
    return fields


def _warn_of_unused(cells: Mapping[Any, Any], uses: _ColumnUses, used: set[str], row: Row) -> None:
    for column, is_content in uses.unused:
        value = cells[column]
        if has_items(value) if is_content else holds_text(column, value):
            row.warn(unused_column(column))
    for column in uses.partly_used:
        for path in unused_inside(column, cells[column], used):
            row.warn(unused_column(path))


def to_chat(
    fields: Mapping[str, Any],
    roles: dict[str, str],
    name: str,
    template_words: frozenset[str] | None = None,
) -> Chat:
    """Convert `messages`, with any `tools` and `chat_template_kwargs`, or raise a RowError.

    There is nothing to detect here, which matters to a caller that has one short chat at a time.
    """
    given = {field: value for field, value in fields.items() if not is_missing(value)}
    given.setdefault("messages", None)
    row = Row(given, _shape_of_messages(tuple(roles.items())), template_words)
    try:
        chat = MESSAGES.convert(row)
    except RowError as error:
        raise RowError(error.detail) from None
    except RecursionError:
        raise RowError(f"{name} is nested too deeply", "Flatten it.") from None
    assert isinstance(chat, Chat)
    return chat


@lru_cache(maxsize=16)
def _shape_of_messages(roles: tuple[tuple[str, str], ...]) -> FileShape:
    known = known_roles(dict(roles))
    return FileShape(MESSAGES.name, {}, frozenset(), known, *MESSAGES.message_keys)
