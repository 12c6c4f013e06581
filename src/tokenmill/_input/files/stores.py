"""Lists files, on the local disk or in a store behind a URL."""

import glob
import os
import re
import stat
from pathlib import Path
from typing import NamedTuple


class PathInfo(NamedTuple):
    name: str
    is_folder: bool
    # The size is None for a pipe, or where a server does not say.
    size: int | None
    # Changes whenever the file does, as far as its store can tell.
    version: str = ""


class LocalFiles:
    """It works on strings where it can: over many small files, `Path` takes most of the time."""

    def __init__(self) -> None:
        self._folders: dict[str, Path] = {}

    def location(self, name: str) -> Path | str:
        folder, own = os.path.split(name)
        if not folder and own.startswith("~"):
            folder, own = own, ""
        if folder not in self._folders:
            self._folders[folder] = Path(folder).expanduser().absolute()
        return self._folders[folder] / own

    def identity(self, name: str) -> str:
        return os.path.realpath(self.location(name))

    def info(self, name: str) -> PathInfo | None:
        try:
            status = os.stat(os.path.expanduser(name))  # noqa: PTH111, PTH116
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        if not stat.S_ISREG(status.st_mode):
            return PathInfo(name, stat.S_ISDIR(status.st_mode), None)
        # A program can set a file's mtime back, but not its ctime.
        return PathInfo(name, False, status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")

    def children(self, name: str) -> list[PathInfo]:
        prefix = str(Path(name, "-"))[:-1]
        names = (prefix + child for child in os.listdir(self.location(name)))  # noqa: PTH208
        # A broken link stays in the list, so that reading it fails.
        return [self.info(child) or PathInfo(child, False, None) for child in names]

    def matches(self, pattern: str) -> list[PathInfo]:
        names = glob.glob(os.path.expanduser(pattern), recursive=True)  # noqa: PTH111, PTH207
        return [self.info(name) or PathInfo(name, False, None) for name in names]


class Remote:
    def __init__(self, url: str) -> None:
        import fsspec

        self._filesystem, _ = fsspec.url_to_fs(url)
        self._filesystem.invalidate_cache()
        # In zip://inner::outer, only the first URL names the files.
        first, link, rest = url.partition("::")
        self._chain = link + rest
        # FTP, SFTP and HDFS list paths without the host, so it is put back from the given URL.
        parts = re.fullmatch(r"([\w+]+://[^/]+)(.*)", first)
        loses_host = parts and parts[2].rstrip("/") == self._path(url).rstrip("/")
        self._origin = parts[1] if parts and loses_host else None

    def location(self, name: str) -> Path | str:
        return name

    def identity(self, name: str) -> str:
        return name

    def info(self, name: str) -> PathInfo | None:
        try:
            details = self._filesystem.info(self._path(name))
        except FileNotFoundError:
            return None
        return self._listed(details)._replace(name=name)

    def children(self, name: str) -> list[PathInfo]:
        folder = self._path(name).rstrip("/")
        listed = self._filesystem.ls(folder or self._filesystem.root_marker, detail=True)
        # Some stores list a folder's own marker among its children.
        return [self._listed(each) for each in listed if each["name"].rstrip("/") != folder]

    def matches(self, pattern: str) -> list[PathInfo]:
        listed = self._filesystem.glob(self._path(pattern), detail=True)
        return [self._listed(each) for each in listed.values()]

    def _path(self, name: str) -> str:
        return str(self._filesystem._strip_protocol(name.removesuffix(self._chain)))

    def _listed(self, details: dict[str, object]) -> PathInfo:
        path = str(details["name"])
        if self._origin:
            url = f"{self._origin}/{path.lstrip('/')}"
        else:
            url = self._filesystem.unstrip_protocol(path)
        size = given if isinstance(given := details.get("size"), int) else None
        # S3 and web servers say ETag, Google and Azure etag, and the Hub blob_id.
        version = next(filter(None, map(details.get, ("ETag", "etag", "blob_id", "mtime"))), "")
        return PathInfo(url + self._chain, details["type"] == "directory", size, str(version))


Store = LocalFiles | Remote
