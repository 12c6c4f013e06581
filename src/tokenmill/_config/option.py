"""How a setting is declared, and how a value for it is checked."""

import os
from collections.abc import Mapping
from copy import copy
from dataclasses import field, fields
from datetime import date
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from tokenmill._base.errors import UsageError, suggest

Group = TypeVar("Group")


def option(default: Any, meaning: str, metavar: str | None = None, *, path: bool = False) -> Any:
    """A dataclass field with its help. A `path` in a recipe is relative to the recipe."""
    metadata = {"meaning": meaning, "metavar": metavar, "path": path}
    return field(default_factory=lambda: copy(default), metadata=metadata)


def names_of(*groups: Any) -> list[str]:
    return [setting.name for group in groups for setting in fields(group)]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def choices_of(annotation: Any) -> tuple[str, ...]:
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return tuple(choice for part in get_args(annotation) for choice in choices_of(part))


def checked(name: str, annotation: Any, value: Any) -> Any:
    """Convert a value to its declared type. Paths and dates become text, and one text a list."""
    value = _plain(value)
    if get_origin(annotation) is tuple and isinstance(value, str):
        value = [value]
    if annotation is Any:
        return value
    try:
        return msgspec.convert(value, annotation)
    except msgspec.ValidationError as error:
        choices = choices_of(annotation)
        remedy = suggest(str(value), choices) if choices else f"{error}."
        raise UsageError(f"{name} cannot be {value!r}", remedy) from None


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    # NumPy's scalars.
    return value.item() if getattr(value, "shape", None) == () else value


def make(group: type[Group], values: Mapping[str, Any]) -> Group:
    """Make one group of settings. Values that belong to other groups are ignored."""
    return group(
        **{
            setting.name: checked(setting.name, setting.type, values[setting.name])
            for setting in fields(group)  # type: ignore[arg-type]
            if setting.name in values
        }
    )


def refuse_unknown(names: Any, known: list[str], where: str = "") -> None:
    for name in names:
        if name not in known:
            raise UsageError(f'{where}there is no setting "{name}"', suggest(str(name), known))
