"""Blocks of whole lines, for JSON Lines and plain text."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from io import BytesIO
from typing import Any

from tokenmill._base.errors import Interrupted
from tokenmill._input.files.file import File, opened
from tokenmill._input.files.streams import Stream
from tokenmill._input.formats import blocks
from tokenmill._input.formats.blocks import Block, Pointer, Rows

Parser = Callable[[bytes, int | None], Rows]


@dataclass(slots=True)
class Lines(Block):
    parse: Parser
    data: bytes
    # Whether the next line is over the limit for a row. It is reported, but never held.
    then_oversized: bool = False
    # All its rows, if the cutter had to parse them. They spare the first full read its parsing.
    parsed: Rows | None = field(default=None, compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process parses the data again, which is faster than unpickling the rows.
        unparsed = partial(Lines, stored_bytes=self.stored_bytes)
        return unparsed, (self.parse, self.data, self.then_oversized)

    def preview(self, limit: int) -> list[object]:
        return (self.parsed or self.rows(limit)).values[:limit]

    def skipping(self, lines: Collection[int]) -> Block:
        own = (b"{}\n" if n in lines else line for n, line in enumerate(BytesIO(self.data), 1))
        return replace(self, data=b"".join(own), parsed=None)

    def rows(self, limit: int | None) -> Rows:
        if limit is None and self.parsed:
            rows, self.parsed = self.parsed, None
        else:
            rows = self.parse(self.data, limit)
        if self.then_oversized:
            rows.line_count += 1
            rows.invalid.append((rows.line_count, blocks.too_large()))
        return rows


@dataclass(slots=True)
class LineRange(Pointer):
    """The lines that begin in a range of a file's bytes. Only the worker reads them."""

    parse: Parser
    file: File
    start: int
    stop: int

    def loaded(self) -> Block:
        # The byte before the range tells whether a line begins at its start.
        start = max(self.start - 1, 0)
        with opened(self.file) as handle:
            handle.seek(start)
            data = handle.read(self.stop - start)
            if len(data) < self.stop - start:
                raise Interrupted(
                    f"{self.file.name}: the file became shorter while it was being read",
                    "Build again once nothing is writing to it.",
                )
            first = (data.find(b"\n") + 1 or len(data)) if self.start else 0
            if first == len(data) or data.endswith(b"\n"):
                return Lines(self.parse, data[first:])
            begun = data.rfind(b"\n") + 1
            rest = _rest_of_line(Stream(handle.read), len(data) - begun)
        if _is_oversized(len(data) - begun, rest):
            return Lines(self.parse, data[first:begun], then_oversized=True)
        return Lines(self.parse, b"".join((memoryview(data)[first:], rest)))


def cut_ranges(file: File, size: int, parse: Parser) -> Iterator[Block]:
    for start in range(0, size, blocks.BLOCK_BYTES):
        stop = min(start + blocks.BLOCK_BYTES, size)
        yield LineRange(parse, file, start, stop, stored_bytes=stop - start)


def cut_lines(stream: Stream, parse: Parser) -> Iterator[Block]:
    while data := stream.read(blocks.BLOCK_BYTES):
        begun = data.rfind(b"\n") + 1
        rest = b"" if begun == len(data) else _rest_of_line(stream, len(data) - begun)
        if not _is_oversized(len(data) - begun, rest):
            yield Lines(parse, data + rest)
            continue
        yield Lines(parse, data[:begun], then_oversized=True)
        while rest and not rest.endswith(b"\n"):
            rest = stream.readline(blocks.BLOCK_BYTES)


def _rest_of_line(stream: Stream, length: int) -> bytes:
    """Finishes a line that has `length` bytes so far, but stops just past the limit for a row."""
    return stream.readline(max(blocks.MAX_ROW_BYTES + 1 - length, 1))


def _is_oversized(length: int, rest: bytes) -> bool:
    return length + len(rest) - rest.endswith(b"\n") > blocks.MAX_ROW_BYTES
