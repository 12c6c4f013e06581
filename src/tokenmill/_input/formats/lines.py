"""Blocks of whole lines, for JSON Lines and plain text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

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
    # Whether a line that is too large to hold follows these.
    then_oversized: bool = False

    def rows(self, limit: int | None) -> Rows:
        rows = self.parse(self.data, limit)
        if self.then_oversized:
            rows.line_count += 1
            rows.invalid.append((rows.line_count, blocks.too_large()))
        return rows


@dataclass(slots=True)
class LineRange(Pointer):
    """The lines that begin in a range of a file's bytes. The cutter need not read any."""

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
            if self.start:
                data = data.partition(b"\n")[2]
            if not data or data.endswith(b"\n"):
                return Lines(self.parse, data)
            begun = data.rfind(b"\n") + 1
            rest = _rest_of_line(Stream(handle.read), len(data) - begun)
        if rest is None:
            return Lines(self.parse, data[:begun], then_oversized=True)
        return Lines(self.parse, data + rest)


def cut_ranges(file: File, size: int, parse: Parser) -> Iterator[Block]:
    for start in range(0, size, blocks.BLOCK_BYTES):
        stop = min(start + blocks.BLOCK_BYTES, size)
        yield LineRange(parse, file, start, stop, stored_bytes=stop - start)


def cut_lines(stream: Stream, parse: Parser) -> Iterator[Block]:
    while data := stream.read(blocks.BLOCK_BYTES):
        begun = data.rfind(b"\n") + 1
        rest = b"" if begun == len(data) else _rest_of_line(stream, len(data) - begun)
        if rest is not None:
            yield Lines(parse, data + rest)
            continue
        yield Lines(parse, data[:begun], then_oversized=True)
        while (data := stream.read(blocks.BLOCK_BYTES)) and b"\n" not in data:
            pass
        stream.unread(data.partition(b"\n")[2])


def _rest_of_line(stream: Stream, length: int) -> bytes | None:
    """Reads on to the end of a line of `length` bytes so far. None once it is over the limit."""
    pieces = []
    while data := stream.read(1 << 16):
        piece, newline, after = data.partition(b"\n")
        length += len(piece)
        if length > blocks.MAX_ROW_BYTES:
            stream.unread(newline + after)
            return None
        pieces += [piece, newline]
        if newline:
            stream.unread(after)
            break
    return b"".join(pieces)
