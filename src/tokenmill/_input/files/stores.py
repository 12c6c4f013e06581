"""The few questions that finding files asks of the local disk, or of a store behind a URL."""

import glob
import os
import stat
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    name: str
    is_folder: bool
    # None for a pipe, or where a server does not say.
    size: int | None
    # Changes whenever the file does, as far as its store can tell.
    version: str = ""


class Disk:
    def location(self, name: str) -> Path | str:
        return Path(name).expanduser().absolute()

    def identity(self, name: str) -> str:
        return os.path.realpath(self.location(name))

    def entry(self, name: str) -> Entry | None:
        try:
            status = Path(self.location(name)).stat()
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        if not stat.S_ISREG(status.st_mode):
            return Entry(name, stat.S_ISDIR(status.st_mode), None)
        # A program can set the time of the last write back, but not that of the last change.
        return Entry(name, False, status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")

    def children(self, name: str) -> list[Entry]:
        names = (str(Path(name, child.name)) for child in Path(self.location(name)).iterdir())
        # A broken link stays in the list, so that reading it fails.
        return [self.entry(child) or Entry(child, False, None) for child in names]

    def matches(self, pattern: str) -> list[Entry]:
        names = glob.glob(os.path.expanduser(pattern), recursive=True)  # noqa: PTH111, PTH207
        return [self.entry(name) or Entry(name, False, None) for name in names]


class Remote:
    def __init__(self, url: str) -> None:
        import fsspec

        self._filesystem, _ = fsspec.url_to_fs(url)
        self._filesystem.invalidate_cache()
        # In zip://inner::outer, only the first link names the files.
        _, link, rest = url.partition("::")
        self._chain = link + rest

    def location(self, name: str) -> Path | str:
        return name

    def identity(self, name: str) -> str:
        return name

    def entry(self, name: str) -> Entry | None:
        try:
            info = self._filesystem.info(self._path(name))
        except FileNotFoundError:
            return None
        return Entry(name, info["type"] == "directory", info.get("size"), _version(info))

    def children(self, name: str) -> list[Entry]:
        folder = self._path(name).rstrip("/")
        infos = self._filesystem.ls(folder, detail=True)
        # Some stores list a folder's own marker among its children.
        return [self._listed(info) for info in infos if info["name"].rstrip("/") != folder]

    def matches(self, pattern: str) -> list[Entry]:
        infos = self._filesystem.glob(self._path(pattern), detail=True)
        return [self._listed(info) for info in infos.values()]

    def _path(self, name: str) -> str:
        return str(self._filesystem._strip_protocol(name.removesuffix(self._chain)))

    def _listed(self, info: dict[str, object]) -> Entry:
        name = self._filesystem.unstrip_protocol(info["name"]) + self._chain
        size = given if isinstance(given := info.get("size"), int) else None
        return Entry(name, info["type"] == "directory", size, _version(info))


def _version(info: dict[str, object]) -> str:
    # What S3 and web servers, Google's and Azure's stores, the Hub and file servers call it.
    return str(next(filter(None, map(info.get, ("ETag", "etag", "blob_id", "mtime"))), ""))


Store = Disk | Remote
