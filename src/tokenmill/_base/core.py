"""The Rust core, which an install may lack. Only speed depends on it."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

_NAME = "tokenmill._base._native"

native: ModuleType | None = import_module(_NAME) if find_spec(_NAME) else None
