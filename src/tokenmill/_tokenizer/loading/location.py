"""Tells whether `--model` names a local path or a Hub model."""

import os
import re
from difflib import get_close_matches
from pathlib import Path

from msgspec import Struct

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import TokenmillError

_HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>\S+))?", re.ASCII)
_FILE_SUFFIXES = (".json", ".model", ".tiktoken", ".txt")


class Location(Struct, frozen=True):
    """A model's folder on this machine, and for a Hub model, where it was downloaded from."""

    path: Path
    repository: str | None = None
    commit: str | None = None
    concerns: tuple[Concern, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.repository}@{self.commit}" if self.repository else str(self.path)


def local_path(source: str | os.PathLike[str]) -> Path | None:
    # Do not follow links: in a Hub cache they lead to files named by hash, in another folder.
    path = Path(os.path.abspath(os.path.expanduser(source)))  # noqa: PTH100, PTH111
    return path if source and os.path.exists(path) else None  # noqa: PTH110


def hub_id(source: object) -> tuple[str, str | None] | None:
    """Return the repository and revision, if this can be a Hub id."""
    if isinstance(source, str) and not source.endswith(_FILE_SUFFIXES):
        found = _HUB_ID.fullmatch(source)
        return (found["repository"], found["revision"]) if found else None
    return None


def nearest_path(source: str | os.PathLike[str]) -> str:
    """Suggests an existing path with a similar name. Empty if there is none."""
    path = Path(source)
    try:
        nearest = get_close_matches(path.name, [p.name for p in path.parent.iterdir()], n=1)
    except (OSError, ValueError):
        return ""
    return f'Did you mean "{path.with_name(nearest[0])}"?' if nearest else ""


def not_found(source: str | os.PathLike[str]) -> TokenmillError:
    return TokenmillError(
        f'there is no model folder or tokenizer file at "{source}"',
        nearest_path(source) or "Give a path that exists, or a Hub id such as Qwen/Qwen3-8B.",
    )
