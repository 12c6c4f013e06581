"""Gives a finished output's files as local paths, so that they can be memory-mapped."""

import os
from collections import defaultdict
from pathlib import Path, PurePosixPath

from xxhash import xxh3_128

from tokenmill._base.errors import TokenmillError
from tokenmill._base.fingerprint import fingerprint
from tokenmill._output.store.checksums import CHECKSUMS, Checksum, read_checksums
from tokenmill._output.store.places import Disk, Remote, place

_BYTES_AT_ONCE = 16 << 20
_FILES_AT_ONCE = 8


class OutputFolder:
    """An output on a disk or in a store. As a path it is the local folder, and as text its name.

    A store's files are copied when they are first fetched. The copy's folder is named by the
    output's checksums, so that an output that was built again never meets an old copy.
    """

    def __init__(self, name: str | os.PathLike[str]) -> None:
        self._name = os.fspath(name)
        self._place = found = place(self._name)
        # For a store, these hold each file's checksum and the names in each top folder.
        self._files: dict[str, Checksum] = {}
        self._folders: dict[str, list[str]] = defaultdict(list)
        self._root = found.path if isinstance(found, Disk) else self._new_copy(found)
        self.fetch("report.json")

    def __str__(self) -> str:
        return self._name

    def __fspath__(self) -> str:
        return str(self._root)

    def __reduce__(self) -> tuple[type["OutputFolder"], tuple[str]]:
        # Whoever unpickles it may have another working folder, or be on another machine.
        return OutputFolder, (str(self._place),)

    def has_folder(self, name: str) -> bool:
        return name in self._folders or (self._root / name).is_dir()

    def fetch(self, name: str) -> Path:
        """Return the local path of a file or a top folder. It exists only if the output has it."""
        try:
            if name in self._files:
                self._copy(name)
            elif name in self._folders:
                self._copy_folder(name)
        except OSError as error:
            raise TokenmillError(
                f"{self._place / name} cannot be copied to {self._root}: {error}",
                "Check the store and the disk's free space. XDG_CACHE_HOME chooses the disk.",
            ) from None
        return self._root / name

    def _new_copy(self, store: Remote) -> Path:
        try:
            self._files = _listing(store)
        except OSError as error:
            raise TokenmillError(
                f"{store} cannot be read: {error.strerror}", "Check the URL and your credentials."
            ) from None
        for name in self._files:
            self._folders[name.partition("/")[0]].append(name)
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute()
        return cache / "tokenmill" / "outputs" / fingerprint(self._files)

    def _copy_folder(self, name: str) -> None:
        from concurrent.futures import ThreadPoolExecutor

        from filelock import FileLock

        if all((self._root / file).exists() for file in self._folders[name]):
            return
        # The ranks on one machine all start at once, and only the first needs to download.
        with FileLock(self._root / f".{name}.lock"), ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
            list(pool.map(self._copy, self._folders[name]))

    def _copy(self, name: str) -> None:
        source, copy = self._place / name, Disk(self._root / name)
        if copy.exists():
            return
        expected, digest = self._files[name], xxh3_128()
        copy.path.parent.mkdir(parents=True, exist_ok=True)
        with copy.writing() as file:
            size = expected.bytes
            for start in range(0, size, _BYTES_AT_ONCE):
                digest.update(part := source.read(start, min(start + _BYTES_AT_ONCE, size)))
                file.write(part)
            if digest.hexdigest() != expected.xxh3_128:
                raise TokenmillError(
                    f"{source} is not the file that {CHECKSUMS} lists",
                    "It is damaged, or the output was replaced while it was being read.",
                )


def _listing(store: Remote) -> dict[str, Checksum]:
    """Return each file's checksum, or nothing if the URL is not a finished output's."""
    try:
        report = (store / "report.json").read()
    except FileNotFoundError:
        return {}
    files = read_checksums(store, store.url)
    files["report.json"] = Checksum(len(report), xxh3_128(report).hexdigest())
    for name in files:
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise TokenmillError(
                f"{store} lists a file outside itself: {name!r}", "Copy or build it again."
            )
    return files
