"""One file of a source, wherever it is kept."""

import posixpath
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from tokenmill._base.errors import TokenmillError
from tokenmill._config.reading import Reading

STDIN = "<stdin>"
COMPRESSED_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")


class Missing(TokenmillError):
    """There is no data where the user said."""


@dataclass(frozen=True, slots=True)
class File:
    # As the user would write it.
    name: str
    reading: Reading
    # An absolute path or a URL. None for standard input and for rows in memory.
    location: Path | str | None = None
    # The file's size, and an estimate of its size once it is decompressed.
    size: int | None = None
    text_size: int | None = None
    # Changes whenever the file does, as far as its store can tell.
    version: str = ""
    # The data, if a Python caller passed it in memory.
    rows: Any = field(default=None, repr=False, compare=False)

    @property
    def local_path(self) -> Path | None:
        return self.location if isinstance(self.location, Path) else None

    @property
    def is_reachable(self) -> bool:
        """Whether it can be opened again, or by another process. A pipe cannot."""
        return isinstance(self.location, str) or self.size is not None

    @property
    def is_seekable(self) -> bool:
        """Whether another process can open it and start in the middle."""
        if isinstance(self.location, str) and self.location.startswith(("http", "memory:")):
            return False
        return self.size is not None


class LeftOut(NamedTuple):
    """The files of a folder or a glob that were not read, for one reason."""

    # A short phrase, such as "not a data file" or 'in the split "test"'.
    reason: str
    files: int
    # The names of the first few.
    first: tuple[str, ...]


def suffixes(name: str) -> tuple[str, str]:
    """The suffixes for type and compression: (".csv", ".gz") for a.csv.gz. Either may be empty."""
    path = re.split(r"\?|::", name.lower())[0] if "://" in name else name.lower()
    stem, suffix = posixpath.splitext(path)
    return (posixpath.splitext(stem)[1], suffix) if suffix in COMPRESSED_SUFFIXES else (suffix, "")


def stored_file(
    name: str, location: Path | str, size: int | None, version: str, reading: Reading
) -> File:
    kind, compression = suffixes(name)
    is_compressed = compression or kind in (".parquet", ".xlsx")
    # Text compresses to about a third.
    return File(
        name, reading, location, size, size * 3 if size and is_compressed else size, version
    )


@contextmanager
def opened(file: File) -> Iterator[BinaryIO]:
    with reaching(file.name):
        if file.location is None:
            yield sys.stdin.buffer
        elif isinstance(file.location, Path):
            with file.location.open("rb") as handle:
                yield handle
        else:
            import fsspec

            # A block size of 0 streams the file, so the server need not support ranges.
            options = {"block_size": 0} if file.location.startswith("http") else {}
            filesystem, path = fsspec.url_to_fs(file.location)
            with filesystem.open(path, "rb", **options) as handle:
                yield handle


@contextmanager
def reaching(name: str) -> Iterator[None]:
    """Turns a failure of the disk or the store into an error for the user."""
    try:
        yield
    except TokenmillError:
        raise
    except FileNotFoundError:
        raise Missing(f"{name}: no such file or folder", "Check the path.") from None
    except Exception as error:
        is_url = "://" in name
        # Each store's client has errors of its own, with no common base.
        if not (is_url or isinstance(error, OSError)):
            raise
        remedy = "Check the address and your credentials." if is_url else "Check its permissions."
        if isinstance(error, ImportError):
            remedy = "Install that package. For s3:// URLs: pip install 'tokenmill[s3]'"
        cause = getattr(error, "strerror", None) or error
        raise TokenmillError(f"{name}: cannot be read: {cause}", remedy) from error


def damaged(name: str, kind: str, problem: object) -> TokenmillError:
    return TokenmillError(
        f"{name}: the {kind} is damaged or cut off ({' '.join(str(problem).split())[:200]})",
        "Copy or download the file again.",
    )
