"""A block's rows to records, with each row either converted or given its reason."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tokenmill._base.chat import Chat, Record
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._config.reading import Reading, fold
from tokenmill._input.shapes.columns import (
    as_row,
    columns_named,
    find_column,
    holds_content,
    is_content_name,
    listed,
    unused_column,
)
from tokenmill._input.shapes.detection import detect
from tokenmill._input.shapes.feedback import with_feedback
from tokenmill._input.shapes.known.catalogue import SHAPES
from tokenmill._input.shapes.shape import Row, Schema, Shape
from tokenmill._input.shapes.unsupported import check_not_a_pair
from tokenmill._input.shapes.values import as_variable, is_empty, is_missing


@dataclass(slots=True)
class Records:
    """Every index here is into the values that were converted."""

    records: list[Record] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    invalid: list[tuple[int, str]] = field(default_factory=list)
    # Rows that are valid, and not wanted.
    unwanted: dict[int, RowError] = field(default_factory=dict)
    concerns: list[tuple[Concern, int]] = field(default_factory=list)


class _Layout(NamedTuple):
    """Where the fields are in rows that have one set of columns."""

    # Field and column.
    required: list[tuple[str, str]]
    optional: list[tuple[str, str]]
    # Columns that are named as variables of the chat template.
    variables: list[str]
    # Column, whether its name says that it holds content, and the warning if it does.
    unused: list[tuple[str, bool, Concern]]


def to_records(
    values: list[object],
    schema: Schema,
    template_variables: frozenset[str] = frozenset(),
    kept_columns: Collection[str] = (),
) -> Records:
    """A column named in `template_variables` goes to the template, as in `chat_template_kwargs`.

    `kept_columns` go to the output, so they are not reported as unused.
    """
    shape = SHAPES[schema.name]
    result = Records()
    is_plain = schema.holds == "plain"
    # An optional column may first appear long after the rows that detection saw.
    layouts: dict[tuple[Any, ...], _Layout] = {}
    for position, value in enumerate(values):
        try:
            cells = value if type(value) is dict else as_row(value)
            columns = tuple(cells)
            if (layout := layouts.get(columns)) is None:
                layout = layouts[columns] = _layout(
                    columns, shape, schema, template_variables, kept_columns
                )
            row = Row(_fields(cells, layout), schema)
            record = shape.convert(row)
            result.records.append(record if is_plain else with_feedback(record, row))
        except RowError as error:
            if error.reason == "invalid":
                result.invalid.append((position, error.detail))
            else:
                result.unwanted[position] = error
            continue
        result.positions.append(position)
        for concern in row.concerns:
            result.concerns.append((concern, position))
        for column, named_as_content, concern in layout.unused:
            if holds_content(cells[column], named_as_content):
                result.concerns.append((concern, position))
    return result


def _layout(
    columns: tuple[Any, ...],
    shape: Shape,
    schema: Schema,
    template_variables: frozenset[str],
    kept_columns: Collection[str],
) -> _Layout:
    free = [name for name in columns if isinstance(name, str) and fold(name) not in schema.ignored]
    found = {}
    for name, wanted in schema.columns.items():
        if (column := find_column(wanted, free)) is not None:
            found[name] = column
        elif name in shape.required:
            raise RowError(
                f'the row has no "{wanted}"; its columns are {listed(columns)}',
                f"The file's shape is {shape.name}: keep rows of another shape in another file.",
            )
    free = [name for name in free if name not in found.values()]
    check_not_a_pair(free)
    optional = [pair for pair in found.items() if pair[0] not in shape.required]
    for name, usual in shape.optional.items():
        if name not in schema.columns and (matches := columns_named(usual, free)):
            optional.append((name, matches[0]))
            free.remove(matches[0])
    free = [name for name in free if fold(name) not in shape.spare]
    has_template = "chat_template_kwargs" in shape.optional
    variables = [name for name in free if has_template and name in template_variables]
    used = {*variables, *(find_column(name, free) for name in kept_columns)}
    return _Layout(
        [(name, found[name]) for name in shape.required],
        optional,
        variables,
        [(c, is_content_name(c), unused_column(c)) for c in free if c not in used],
    )


def _fields(cells: Mapping[Any, Any], layout: _Layout) -> dict[str, Any]:
    fields = {}
    for name, column in layout.required:
        fields[name] = cells[column]
    for name, column in layout.optional:
        if not is_missing(cells[column]):
            fields[name] = cells[column]
    if layout.variables:
        given = (name for name in layout.variables if not is_empty(cells[name]))
        fields["variables"] = {name: as_variable(cells[name], f'"{name}"') for name in given}
    return fields


def to_chat(row: Mapping[str, Any], roles: dict[str, str], name: str) -> Chat:
    converted = to_records([row], detect([row], Reading(schema="messages", role=roles), name))
    for _, detail in converted.invalid:
        raise RowError(detail)
    [chat] = converted.records
    assert isinstance(chat, Chat)
    return chat
