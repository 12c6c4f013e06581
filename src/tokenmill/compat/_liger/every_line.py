"""Reads text as `datasets` does: every line is a row, even a blank one, and CR ends a line too."""

from collections.abc import Iterator

from tokenmill._input.files.compression import decompressed
from tokenmill._input.files.file import File, opened
from tokenmill._input.files.streams import Stream
from tokenmill._input.formats.blocks import Block, Rows
from tokenmill._input.formats.lines import cut_lines, cut_ranges


def cut_every_line(file: File) -> Iterator[Block]:
    with opened(file) as handle:
        stored = Stream(handle.read)
        content = decompressed(stored, file.name)
        if content is stored and file.is_seekable:
            yield from cut_ranges(file, file.size or 0, _parse)
        else:
            yield from cut_lines(content, _parse)


def _parse(data: bytes, limit: int | None) -> Rows:
    if not data:
        return Rows()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        lines = data.removesuffix(b"\n").decode().split("\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        detail = "the line is not valid UTF-8. Save the file as UTF-8."
        return Rows(invalid=[(line, detail)], line_count=data.count(b"\n"))
    return Rows([*lines], list(range(1, len(lines) + 1)), line_count=len(lines))
