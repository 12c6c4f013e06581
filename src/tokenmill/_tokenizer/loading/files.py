"""Reads a model's files, with errors that name the file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from tokenmill._base.errors import TokenmillError

Json = dict[str, Any]


def damaged(path: Path, cause: object) -> TokenmillError:
    return TokenmillError(f"{path} is damaged: {cause}", "Correct it, or download it again.")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turns a parsing error inside the `with` block into a message that this file is damaged."""
    try:
        yield
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise damaged(path, error) from error


def read_bytes(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise TokenmillError(
            f"cannot read {path}: {error.strerror}", "Check the file and its permissions."
        ) from error
    if content.startswith(b"version https://git-lfs"):
        raise TokenmillError(
            f"{path} is a Git LFS pointer, not the file itself", "Run `git lfs pull` in its folder."
        )
    return content


def read_text(path: Path) -> str:
    with blaming(path):
        return read_bytes(path).decode().replace("\r\n", "\n").replace("\r", "\n")


def is_present(path: Path) -> bool:
    """True for a broken link too, so that reading it fails with a message."""
    return path.is_symlink() or path.exists()


def read_config(path: Path) -> Json:
    """A JSON object, empty if there is no such file."""
    if not is_present(path):
        return {}
    with blaming(path):
        # Not msgspec: real configs hold Infinity and NaN.
        config = json.loads(read_bytes(path))
    if not isinstance(config, dict):
        raise damaged(path, "it does not hold a JSON object")
    return config
