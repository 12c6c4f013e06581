"""Writes into a folder that may hold other files, as the tools that we replace do."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tokenmill._base.errors import TokenmillError


@contextmanager
def replacing(output: str | os.PathLike[str], earlier: str) -> Iterator[Path]:
    """Yields a temporary folder, and moves its files into `output` once all are written.

    Just before that, it deletes an earlier run's shards: the files that match the regex `earlier`.
    """
    if "://" in str(output):
        raise TokenmillError(f"{output} is not a local folder", "Write locally, then upload.")
    target = Path(output).expanduser()
    is_new = not os.path.lexists(target)
    try:
        target.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".unfinished-", dir=target) as hidden:
            unfinished = Path(hidden, "train")
            unfinished.mkdir()
            yield unfinished
            for file in list(target.iterdir()):
                if re.fullmatch(earlier, file.name):
                    file.unlink()
            for file in sorted(unfinished.iterdir()):
                file.replace(target / file.name)
    except OSError as error:
        raise TokenmillError(
            f"{output} cannot be written: {error.strerror or error}",
            "Check that it is a folder, its permissions and the free space.",
        ) from error
    finally:
        if is_new and os.path.isdir(target) and not any(target.iterdir()):  # noqa: PTH112
            target.rmdir()
