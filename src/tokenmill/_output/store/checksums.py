"""`checksums.json`: the size and hash of each file of an output."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

import msgspec
from xxhash import xxh3_128

from tokenmill._base.errors import TokenmillError, check_format_version
from tokenmill._output.store.places import Place

CHECKSUMS = "checksums.json"
FORMAT_VERSION = 1
_READ_AT_ONCE = 16 << 20
# An added file with a name like these would be loaded as data by a glob pattern.
_SHARD = re.compile(r"(train|validation)/(data-[^/]*|[^/]*\.(bin|idx|npy))")


class Checksum(msgspec.Struct, frozen=True):
    bytes: int
    xxh3_128: str


class _Stored(msgspec.Struct):
    format_version: int
    files: msgspec.Raw = msgspec.Raw(b"null")


class _Hashing(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._hash, self._size = file, xxh3_128(), 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._hash.update(data)
        self._size += (size := self._file.write(data))
        return size

    def tell(self) -> int:
        return self._size

    def checksum(self) -> Checksum:
        return Checksum(self._size, self._hash.hexdigest())


@contextmanager
def checksummed(folder: Place, name: str, sums: dict[str, Checksum]) -> Iterator[BinaryIO]:
    """Opens a new file for writing, and puts its checksum into `sums` once it is written."""
    with (folder / name).writing() as file:
        hashing = _Hashing(file)
        yield cast(BinaryIO, hashing)
    sums[name] = hashing.checksum()


def checksum_of(file: Place, size: int) -> Checksum:
    digest = xxh3_128()
    for start in range(0, size, _READ_AT_ONCE):
        digest.update(file.read(start, min(start + _READ_AT_ONCE, size)))
    return Checksum(size, digest.hexdigest())


def write_checksums(folder: Place, sums: Mapping[str, Checksum]) -> None:
    stored = {"format_version": FORMAT_VERSION, "files": dict(sorted(sums.items()))}
    (folder / CHECKSUMS).write(msgspec.json.format(msgspec.json.encode(stored)), b"\n")


def read_checksums(folder: Place, name: str) -> dict[str, Checksum]:
    try:
        stored = msgspec.json.decode((folder / CHECKSUMS).read(), type=_Stored)
        check_format_version(f"{name}/{CHECKSUMS}", stored.format_version, FORMAT_VERSION)
        return msgspec.json.decode(stored.files, type=dict[str, Checksum])
    except (FileNotFoundError, NotADirectoryError):
        raise TokenmillError(
            f"{name} has no {CHECKSUMS}",
            "Name a folder that `tokenmill build` made, or copy or build it again.",
        ) from None
    except msgspec.DecodeError as error:
        raise TokenmillError(
            f"{name}/{CHECKSUMS} is damaged: {error}", "Copy or build the dataset again."
        ) from None


def faults(folder: Place, expected: Mapping[str, Checksum]) -> dict[str, str]:
    """Maps each file that differs from the build's to "missing", "changed" or "added"."""
    sizes = folder.sizes()
    found = {name: "added" for name in sizes if name not in expected and _SHARD.fullmatch(name)}
    for name, checksum in expected.items():
        if name not in sizes:
            found[name] = "missing"
        elif checksum_of(folder / name, sizes[name]) != checksum:
            found[name] = "changed"
    return dict(sorted(found.items()))
