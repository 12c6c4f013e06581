"""The Rust core, which an install may lack. Only speed depends on it."""

import logging
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

_NAME = "tokenmill._base._native"

native: ModuleType | None = import_module(_NAME) if find_spec(_NAME) else None


@cache
def say_if_missing() -> None:
    """This is not a warning in the report, so that --strict does not depend on the install."""
    if native is None:
        logging.getLogger("tokenmill").warning(
            "note: tokenmill was installed without its Rust core, so it gives the same results "
            "much more slowly. To get the core, install Rust (https://rustup.rs) and a C "
            "compiler, and install tokenmill again with pip's --force-reinstall --no-cache-dir."
        )
