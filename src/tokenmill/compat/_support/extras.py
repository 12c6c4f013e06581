"""Imports an optional package, or says which extra installs it."""

from importlib import import_module
from typing import Any

from tokenmill._base.errors import TokenmillError


def import_extra(module: str, extra: str, needed_by: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise TokenmillError(
            f"{needed_by} needs {module}, which cannot be imported: {error}",
            f"Install it: pip install 'tokenmill[{extra}]'",
        ) from error
