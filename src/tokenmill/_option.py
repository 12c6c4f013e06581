"""How a setting is declared, once, for the command line, recipes and Python alike."""

from copy import copy
from dataclasses import field
from typing import Any


def option(default: Any, meaning: str, metavar: str | None = None, *, path: bool = False) -> Any:
    """A dataclass field with its help. A `path` in a recipe is relative to the recipe."""
    metadata = {"meaning": meaning, "metavar": metavar, "path": path}
    return field(default_factory=lambda: copy(default), metadata=metadata)
