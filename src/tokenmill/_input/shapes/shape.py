"""What describes a shape, and what its converter is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from tokenmill._base.chat import Kind, Record
from tokenmill._base.concerns import Concern


@dataclass(frozen=True, slots=True)
class Schema:
    """How one file's rows are read."""

    name: str
    # Field to column: the shape's required fields, and any that the user named.
    columns: dict[str, str]
    ignored: frozenset[str]
    # Folded role name to a Role, or to "function_call".
    roles: dict[str, str]
    # The keys of a message that hold its role and its content.
    role_key: str
    content_key: str
    holds: Kind = "plain"
    chosen_only: bool = False

    @property
    def gives(self) -> Kind:
        return "plain" if self.chosen_only else self.holds


class Row(Struct):
    # By field, not by column. An optional field with no value is absent.
    fields: dict[str, Any]
    schema: Schema
    concerns: tuple[Concern, ...] = ()


@dataclass(frozen=True, slots=True)
class Shape:
    name: str
    convert: Callable[[Row], Record]
    # Each field with the folded column names that it is found under, the usual one first.
    # An optional field with none is read only where the user names its column.
    required: dict[str, tuple[str, ...]]
    optional: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Tells apart shapes that use the same column names, given one row's required fields.
    fits: Callable[[dict[str, Any]], bool] = lambda fields: True
    # Columns that belong to the shape although nothing is read from them.
    spare: tuple[str, ...] = ()
    message_keys: tuple[str, str] = ("role", "content")
