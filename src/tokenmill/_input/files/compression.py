"""Decompresses a file, by its first bytes. A damaged file raises an error and never ends early."""

import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tokenmill._base.errors import TokenmillError
from tokenmill._input.files.file import damaged
from tokenmill._input.files.streams import Stream

_CHUNK_BYTES = 1 << 20
# Blank lines compress so well that a small file could take hours to read and give no row.
MAX_BLANK_BYTES = 256 << 20


def decompressed(stored: Stream, name: str) -> Stream:
    """Returns the same stream if it is not compressed."""
    for kind, magic, reader in _FORMATS:
        if re.match(magic, stored.head, re.DOTALL):
            return Stream(_checked(*reader(stored), name, kind))
    return stored


_Reader = tuple[Callable[[int], bytes], tuple[type[Exception], ...]]


def _checked(
    more: Callable[[int], bytes], errors: tuple[type[Exception], ...], name: str, kind: str
) -> Callable[[int], bytes]:
    errors = (EOFError, *errors)
    blank = 0

    def checked(size: int) -> bytes:
        nonlocal blank
        try:
            data = more(size)
        except errors as error:
            raise damaged(name, f"{kind} data", error) from None
        blank = blank + len(data) if data.isspace() else 0
        if blank > MAX_BLANK_BYTES:
            raise TokenmillError(
                f"{name}: the file has over {MAX_BLANK_BYTES >> 20} MB of blank lines together",
                "Remove them.",
            )
        return data

    return checked


def _gzip(stored: Stream) -> _Reader:
    from isal import igzip, igzip_lib

    file = igzip.IGzipFile(fileobj=stored, mode="rb")  # type: ignore[no-untyped-call]
    # The stubs call IsalError an instance.
    return file.read, (igzip.BadGzipFile, igzip_lib.IsalError)  # type: ignore[return-value]


def _zstd(stored: Stream) -> _Reader:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    # The default refuses what `zstd --long` writes.
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
    return _members(stored, lambda: zstd.ZstdDecompressor(options=options)), (zstd.ZstdError,)


def _bz2(stored: Stream) -> _Reader:
    import bz2

    return _members(stored, bz2.BZ2Decompressor), (OSError,)


def _xz(stored: Stream) -> _Reader:
    import lzma

    return _members(stored, lzma.LZMADecompressor), (lzma.LZMAError,)


def _members(stored: Stream, new_decompressor: Callable[[], Any]) -> Callable[[int], bytes]:
    """Reads compressed parts that follow one another, as `cat a.xz b.xz` gives.

    BZ2File and LZMAFile stop without an error at a damaged later part, and ZstdFile refuses the
    zeros that may pad a file.
    """

    def chunks() -> Iterator[bytes]:
        data = b""
        while data := data or stored.read(_CHUNK_BYTES // 16):
            if not (data := data.lstrip(b"\0")):
                continue
            decompressor = new_decompressor()
            yield decompressor.decompress(data, _CHUNK_BYTES)
            while not decompressor.eof:
                data = b""
                if decompressor.needs_input and not (data := stored.read(_CHUNK_BYTES // 16)):
                    raise EOFError("it stops before its end marker")
                yield decompressor.decompress(data, _CHUNK_BYTES)
            data = decompressor.unused_data

    pieces = filter(None, chunks())
    return lambda size: next(pieces, b"")


_FORMATS = (
    ("gzip", rb"\x1f\x8b", _gzip),
    ("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _zstd),
    ("bz2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", _bz2),
    ("xz", rb"\xfd7zXZ\x00", _xz),
)
