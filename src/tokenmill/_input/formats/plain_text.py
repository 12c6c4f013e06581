"""Plain text, as one row to a line, a paragraph or the file."""

import re
from collections.abc import Iterator

from tokenmill._base.errors import TokenmillError
from tokenmill._input.files.streams import Stream
from tokenmill._input.formats import blocks
from tokenmill._input.formats.blocks import NOT_UTF8, Block, Rows
from tokenmill._input.formats.lines import Lines

_THROUGH_LAST_BLANK_LINE = re.compile(rb".*\n[^\S\n]*\n", re.DOTALL)


def parse_text_lines(data: bytes, limit: int | None) -> Rows:
    lines = _split(data)
    rows = Rows(line_count=len(lines))
    for number, line in enumerate(lines, 1):
        if len(rows.values) == limit:
            break
        _add_text(rows, number, line)
    return rows


def parse_paragraphs(data: bytes, limit: int | None) -> Rows:
    lines = _split(data)
    rows = Rows(line_count=len(lines))
    start = 0
    for stop, line in enumerate([*lines, b""]):
        if not line.strip():
            _add_text(rows, start + 1, b"\n".join(lines[start:stop]))
            start = stop + 1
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


def _split(data: bytes) -> list[bytes]:
    # Not splitlines(): a lone carriage return or form feed is part of its line.
    return data.replace(b"\r\n", b"\n").removesuffix(b"\n").split(b"\n") if data else []


def _add_text(rows: Rows, line: int, data: bytes) -> None:
    try:
        text = data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        rows.invalid.append((line, NOT_UTF8))
        return
    if text and not text.isspace():
        rows.add(line, {"text": text})
