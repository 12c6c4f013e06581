"""Text in any encoding to UTF-8, which is all that the cutters know."""

import codecs
import io
import re

from tokenmill._base.errors import UsageError
from tokenmill._input.files.file import File, suffixes
from tokenmill._input.files.streams import Stream

# UTF-32's little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)

# Bytes that cannot be decoded become invalid UTF-8, so that their row alone is refused.
codecs.register_error("tokenmill.spoil", lambda error: ("\udcff", getattr(error, "end", 0)))


def as_utf8(stream: Stream, file: File) -> Stream:
    """The stream itself, if it is UTF-8 with line feeds already."""
    encoding = _encoding(stream.head, file.reading.encoding)
    if encoding != "utf-8":
        stream = _recoded(stream, codecs.getincrementaldecoder(encoding)("tokenmill.spoil"))
    if _ends_lines_with_cr(stream.head, file):
        utf8 = codecs.getincrementaldecoder("utf-8")("tokenmill.spoil")
        stream = _recoded(stream, io.IncrementalNewlineDecoder(utf8, translate=True))
    return stream


def _ends_lines_with_cr(head: bytes, file: File) -> bool:
    if not re.match(rb"[^\r\n]*\r+[^\r\n]", head):
        return False
    # Excel for Mac ends rows with CR, and still breaks lines inside a cell with LF.
    return suffixes(file.name)[0] in (".csv", ".tsv") or b"\n" not in head


def _encoding(head: bytes, given: str | None) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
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
    # UTF-16 with no mark: every other byte of its ASCII is zero.
    even, odd = head[:64:2], head[1:64:2]
    if len(odd) >= 4 and odd.count(0) > len(odd) / 2 and not even.count(0):
        return "utf-16-le"
    if len(odd) >= 4 and even.count(0) > len(even) / 2 and not odd.count(0):
        return "utf-16-be"
    return "utf-8" if given is None else f"{name}-le"


def _recoded(
    stream: Stream, decoder: codecs.IncrementalDecoder | io.IncrementalNewlineDecoder
) -> Stream:
    def more(size: int) -> bytes:
        while True:
            data = stream.read(size)
            if (text := decoder.decode(data, final=not data)) or not data:
                return text.encode(errors="surrogatepass")

    return Stream(more)
