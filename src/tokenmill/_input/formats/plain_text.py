"""Plain text. A row is a line, a paragraph or the whole file."""

import re
from collections.abc import Iterator
from itertools import compress

from tokenmill._base.errors import TokenmillError
from tokenmill._input.files.streams import Stream
from tokenmill._input.formats import blocks
from tokenmill._input.formats.blocks import NOT_UTF8, Block, Rows
from tokenmill._input.formats.lines import Lines

_THROUGH_LAST_BLANK_LINE = re.compile(rb".*\n[^\S\n]*\n", re.DOTALL)
# Any blank lines, and then a paragraph.
_PARAGRAPH = re.compile(rb"((?:\s*\n)?)([^\n]*+(?>\n[^\S\n]*\S[^\n]*)*+)")


def parse_text_lines(data: bytes, limit: int | None) -> Rows:
    # Only a line feed ends a line: a lone carriage return or a form feed is part of it.
    lines = data.replace(b"\r\n", b"\n").removesuffix(b"\n").split(b"\n") if data else []
    rows = Rows(line_count=len(lines))
    # No Python code runs for a blank line, as there may be millions.
    for number, line in compress(enumerate(lines, 1), map(bytes.strip, lines)):
        if len(rows.values) == limit:
            return rows
        _add_text(rows, number, line)
    rows.pass_over("blank", len(lines) - len(rows.values) - len(rows.invalid))
    return rows


def parse_paragraphs(data: bytes, limit: int | None) -> Rows:
    data = data.replace(b"\r\n", b"\n")
    rows = Rows(line_count=data.count(b"\n") + (data[-1:] not in (b"", b"\n")))
    line, used = 1, 0
    for match in _PARAGRAPH.finditer(data):
        gap, text = match.groups()
        line += gap.count(b"\n")
        breaks = text.count(b"\n")
        if _add_text(rows, line, text):
            used += breaks + 1
        line += breaks
    rows.pass_over("blank", rows.line_count - used)
    return rows


def parse_whole(data: bytes, limit: int | None) -> Rows:
    rows = Rows(line_count=1)
    _add_text(rows, 1, data.replace(b"\r\n", b"\n"))
    return rows


def cut_paragraphs(stream: Stream, name: str) -> Iterator[Block]:
    pending, line = b"", 1
    # A long paragraph doubles what is read, so that scanning it again stays linear.
    while chunk := stream.read(max(blocks.BLOCK_BYTES, len(pending))):
        pending += chunk
        if whole := _THROUGH_LAST_BLANK_LINE.match(pending):
            yield Lines(parse_paragraphs, whole[0])
            line += whole[0].count(b"\n")
            pending = pending[whole.end() :]
        if len(pending) > blocks.MAX_ROW_BYTES:
            raise TokenmillError(
                f"{name}:{line}: the paragraph is over {blocks.MAX_ROW_BYTES >> 20} MB",
                "Put blank lines between paragraphs, or pass --text-unit line.",
            )
    if pending:
        yield Lines(parse_paragraphs, pending)


def cut_whole(stream: Stream) -> Iterator[Block]:
    data = stream.read(blocks.MAX_ROW_BYTES + 1)
    yield (
        Lines(parse_whole, data)
        if len(data) <= blocks.MAX_ROW_BYTES
        else Lines(parse_text_lines, b"", then_oversized=True)
    )


def _add_text(rows: Rows, line: int, data: bytes) -> bool:
    """Returns whether the data was a row, valid or not."""
    try:
        text = data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        rows.invalid.append((line, NOT_UTF8))
        return True
    if not text or text.isspace():
        return False
    rows.add(line, {"text": text})
    return True
