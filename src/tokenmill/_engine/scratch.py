"""Where a check works, since it has no output folder to work beside."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokenmill._errors import TokenmillError, UsageError
from tokenmill._store import Folders


@contextmanager
def scratch_folders(work_dir: str | None) -> Iterator[Folders]:
    if "://" in (work_dir or ""):
        raise UsageError("the work folder must be local", "Give --work-dir a local folder.")
    parent = Path(work_dir or tempfile.gettempdir()).expanduser().absolute()
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="tokenmill-check-", dir=parent) as folder:
            yield Folders(work=Path(folder), unfinished=Path(folder))
    except OSError as error:
        raise TokenmillError(
            f"{parent} cannot hold the check's work: {error.strerror or error}",
            "Give --work-dir a folder with room, or check a part with --sample 1000.",
        ) from error
