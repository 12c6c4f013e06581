"""Converts text in any encoding to UTF-8, which is all that the parsers read."""

import codecs
import io
import json
import re

from tokenmill._base.errors import UsageError
from tokenmill._input.files.file import File, suffixes
from tokenmill._input.files.streams import Stream

# Bytes that cannot be decoded become invalid UTF-8, so that only their own row is refused.
codecs.register_error("tokenmill.spoil", lambda error: ("\udcff", getattr(error, "end", 0)))


def as_utf8(stream: Stream, file: File) -> Stream:
    """Returns the same stream if it is UTF-8 with line feeds already."""
    encoding = _encoding(stream.head, file.reading.encoding)
    if encoding not in ("utf-8", "utf-8-sig"):
        stream = _recoded(stream, encoding, newline="")
    if _ends_lines_with_cr(stream.head, file):
        stream = _recoded(stream, "utf-8", newline=None)
    return stream


def _recoded(stream: Stream, encoding: str, newline: str | None) -> Stream:
    text = io.TextIOWrapper(stream, encoding, "tokenmill.spoil", newline)
    return Stream(lambda size: text.read(size).encode(errors="surrogatepass"))


def _ends_lines_with_cr(head: bytes, file: File) -> bool:
    if b"\r" not in head or not re.match(rb"[^\r\n]*\r+[^\r\n]", head):
        return False
    # Excel for Mac ends rows with CR, and still breaks lines inside a cell with LF.
    return suffixes(file.name)[0] in (".csv", ".tsv") or b"\n" not in head


def _encoding(head: bytes, given: str | None) -> str:
    # These three answers come from a byte-order mark, which wins over --encoding.
    if (marked := json.detect_encoding(head)) in ("utf-8-sig", "utf-16", "utf-32"):
        return marked
    if given is not None:
        try:
            " ".encode(given)
        except (LookupError, ValueError):
            raise UsageError(
                f'--encoding: no text encoding is called "{given}"',
                "Use one of Python's names, such as cp1252, gb18030, shift_jis or cp949.",
            ) from None
        if (name := codecs.lookup(given).name) not in ("utf-16", "utf-32"):
            return name
    # In UTF-16 with no mark, every other byte of ASCII is zero. `detect_encoding` looks only at
    # the first character, which is enough for JSON but not for other text.
    even, odd = head[:64:2], head[1:64:2]
    if len(odd) >= 4 and odd.count(0) > len(odd) / 2 and not even.count(0):
        return "utf-16-le"
    if len(odd) >= 4 and even.count(0) > len(even) / 2 and not odd.count(0):
        return "utf-16-be"
    return "utf-8" if given is None else f"{name}-le"
