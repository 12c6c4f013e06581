"""The path of a file or folder that we write: on a disk, or in a store that fsspec opens.

Both kinds can be pickled and raise `OSError` when reading or writing fails. With both, a file
appears under its name only once it is completely written.
"""

import errno
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from msgspec import Struct

from tokenmill._base.errors import TokenmillError

# This is a part of a file in a folder: (name, start, stop), in bytes.
Range = tuple[str, int, int]

PARTIAL = ".partial"
_REQUESTS_AT_ONCE = 32


class Listed(NamedTuple):
    name: str
    size: int
    # When it was last written or touched, in seconds.
    time: float


class Disk(Struct, frozen=True):
    path: Path

    def __truediv__(self, name: str) -> "Disk":
        return Disk(self.path / name)

    def __str__(self) -> str:
        return str(self.path)

    def make(self) -> None:
        if self.path.is_file():
            raise NotADirectoryError(errno.ENOTDIR, "a file is in the way", str(self.path))
        self.path.mkdir(parents=True, exist_ok=True)

    def exists(self) -> bool:
        return self.path.exists()

    def sizes(self) -> dict[str, int]:
        """Return the size of every file below this folder, by its relative path."""
        return {
            (file := Path(folder, name)).relative_to(self.path).as_posix(): file.lstat().st_size
            for folder, _, names in os.walk(self.path)
            for name in names
        }

    def files(self) -> list[Listed]:
        """Return the files that are directly in this folder."""
        with os.scandir(self.path) as entries:
            found = ((e.name, e.stat()) for e in entries if e.is_file(follow_symlinks=False))
            return [Listed(name, status.st_size, status.st_mtime) for name, status in found]

    def touch(self) -> None:
        # A shared cache may hold files that this user can only read.
        with suppress(OSError):
            os.utime(self.path)

    def remove_files(self, names: Sequence[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    def remove(self) -> None:
        if self.path.is_dir():
            shutil.rmtree(self.path, ignore_errors=True)
        else:
            self.path.unlink(missing_ok=True)

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        """Read a range of the file. A negative `start` counts from the end."""
        with self.path.open("rb") as file:
            file.seek(start, os.SEEK_END if start < 0 else os.SEEK_SET)
            return file.read(-1 if stop is None else stop - start)

    def ranges(self, wanted: Sequence[Range]) -> Iterator[memoryview]:
        """The parts are memory-mapped, so that only the pages that are used are read."""
        for name, start, stop in wanted:
            with (self.path / name).open("rb") as file:
                yield memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[start:stop]

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        partial = self.path.with_name(f".{os.urandom(8).hex()}{PARTIAL}")
        try:
            with partial.open("xb") as file:
                yield file
            partial.replace(self.path)
        except BaseException as error:
            partial.unlink(missing_ok=True)
            if isinstance(error, OSError) and error.filename in (None, str(partial)):
                error.filename = str(self.path)
            raise

    def write(self, *parts: bytes | memoryview) -> None:
        with self.writing() as file:
            file.writelines(parts)


class Remote(Struct, frozen=True):
    url: str

    def __truediv__(self, name: str) -> "Remote":
        return Remote(f"{self.url}/{name}")

    def __str__(self) -> str:
        return self.url

    def make(self) -> None:
        with self._opened() as (store, path):
            # Object stores need no folders, and s3fs's `makedirs` would create a missing bucket.
            if not store.async_impl:
                store.makedirs(path, exist_ok=True)

    def exists(self) -> bool:
        with self._opened() as (store, path):
            return bool(store.exists(path))

    def sizes(self) -> dict[str, int]:
        with self._opened() as (store, path):
            found = store.find(path, detail=True)
        inside = (name for name in found if name.startswith(f"{path}/") and name[-1] != "/")
        return {name[len(path) + 1 :]: found[name]["size"] for name in inside}

    def files(self) -> list[Listed]:
        with self._opened() as (store, path):
            found = [each for each in store.ls(path, detail=True) if each["type"] == "file"]
            return [
                Listed(
                    e["name"].rpartition("/")[2], e["size"], store.modified(e["name"]).timestamp()
                )
                for e in found
            ]

    def touch(self) -> None:
        """Does nothing: a store can change a file's time only by writing it again."""

    def remove(self) -> None:
        # `rm` would read a [ or * in the folder's name as a glob pattern.
        with suppress(FileNotFoundError), self._opened() as (store, path):
            self._each(store, "rm_file", [(name,) for name in store.find(path)])

    def remove_files(self, names: Sequence[str]) -> None:
        with self._opened() as (store, path):
            self._each(store, "rm_file", [(f"{path}/{name}",) for name in names])

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        with self._opened() as (store, path):
            return bytes(store.cat_file(path, start=start or None, end=stop))

    def ranges(self, wanted: Sequence[Range]) -> Iterator[memoryview]:
        for first in range(0, len(wanted), _REQUESTS_AT_ONCE):
            names, starts, stops = zip(*wanted[first : first + _REQUESTS_AT_ONCE], strict=True)
            with self._opened() as (store, path):
                paths = [f"{path}/{name}" for name in names]
                parts = store.cat_ranges(paths, list(starts), list(stops))
                for part in parts:
                    if isinstance(part, Exception):
                        raise part
            yield from (memoryview(part) for part in parts)

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        # fsspec's own file object would publish a partial file if an error closed it.
        with tempfile.TemporaryDirectory(prefix="tokenmill-") as folder:
            with Path(folder, "file").open("wb") as file:
                yield file
            self.upload(Path(folder, "file"))

    def write(self, *parts: bytes | memoryview) -> None:
        with self._opened() as (store, path):
            store.pipe_file(path, b"".join(parts))

    def create(self, content: bytes) -> None:
        """Writes a new file. If several processes try, all but one get `FileExistsError`."""
        try:
            with self._opened() as (store, path):
                store.pipe_file(path, content, mode="create")
        except OSError:
            # s3fs reports an existing file as an invalid argument.
            if self.exists():
                raise FileExistsError(self.url) from None
            raise

    def upload(self, file: Path) -> None:
        with self._opened() as (store, path):
            store.put_file(str(file), path)

    def copy_to(self, other: "Remote", names: Sequence[str]) -> None:
        """Copies files inside the store, so that no byte passes through this machine."""
        for folder in {name.rpartition("/")[0] for name in names}:
            (other / folder if folder else other).make()
        with self._opened() as (store, path), other._opened() as (_, target):
            self._each(store, "cp_file", [(f"{path}/{n}", f"{target}/{n}") for n in names])

    @staticmethod
    def _each(store: Any, method: str, arguments: Sequence[tuple[str, ...]]) -> None:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(lambda given: getattr(store, method)(*given), arguments))

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, str]]:
        import fsspec

        try:
            store, path = fsspec.url_to_fs(self.url)
            # A cached listing may be stale, since other processes write here too.
            store.invalidate_cache()
            yield store, path
        except ImportError as error:
            raise TokenmillError(
                f"{self.url} cannot be reached: {error}",
                "Install that package. For s3:// URLs: pip install 'tokenmill[s3]'",
            ) from None
        except FileNotFoundError as error:
            raise FileNotFoundError(errno.ENOENT, str(error), self.url) from None
        # Each store's client has errors of its own, with no common base.
        except Exception as error:
            raise OSError(errno.EIO, str(error) or type(error).__name__, self.url) from error


Place = Disk | Remote


def place(name: str) -> Place:
    name = name.removeprefix("file://")
    return Remote(name.rstrip("/")) if "://" in name else Disk(Path(name).expanduser().resolve())
