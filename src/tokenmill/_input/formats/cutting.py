"""A file to its blocks, by the cutter for its type."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from tempfile import TemporaryFile
from typing import BinaryIO

from tokenmill._input.files.compression import decompressed
from tokenmill._input.files.file import File, opened
from tokenmill._input.files.streams import Stream
from tokenmill._input.files.text_encoding import as_utf8
from tokenmill._input.formats.blocks import Block, Rows, read
from tokenmill._input.formats.delimited import cut_delimited
from tokenmill._input.formats.file_types import BinaryType, binary_type, text_type
from tokenmill._input.formats.json_rows import parse_json_lines
from tokenmill._input.formats.json_stream import cut_json
from tokenmill._input.formats.lines import cut_lines, cut_ranges
from tokenmill._input.formats.memory import cut_memory
from tokenmill._input.formats.plain_text import cut_paragraphs, cut_whole, parse_text_lines


def cut(file: File) -> Iterator[Block]:
    if file.rows is not None:
        yield from cut_memory(file.rows)
        return
    with opened(file) as handle:
        stored = Stream(handle.read)
        content = decompressed(stored, file.name)
        if kind := binary_type(content.head, file.name):
            in_place = content is stored and file.is_seekable
            yield from _cut_binary(kind, file, handle if in_place else content)
            return
        text = as_utf8(content, file)
        counted = 0
        for block in _cut_text(text, file, in_place=text is stored and file.is_seekable):
            if file.size is not None and not block.stored_bytes:
                block.stored_bytes, counted = stored.position - counted, stored.position
            yield block


def _cut_text(text: Stream, file: File, *, in_place: bool) -> Iterator[Block]:
    kind, unit = text_type(text.head, file), file.reading.text_unit
    if kind == "json":
        return cut_json(text, file.name)
    if kind == "csv":
        return cut_delimited(text, file)
    if kind == "text" and unit != "line":
        return cut_whole(text) if unit == "file" else cut_paragraphs(text, file.name)
    parse = parse_text_lines if kind == "text" else parse_json_lines
    return cut_ranges(file, file.size or 0, parse) if in_place else cut_lines(text, parse)


def _cut_binary(kind: BinaryType, file: File, content: BinaryIO | Stream) -> Iterator[Block]:
    with ExitStack() as stack:
        # These types keep their index at the end, which a stream reaches last.
        if isinstance(content, Stream):
            handle: BinaryIO = stack.enter_context(TemporaryFile())
            handle.writelines(content.chunks())
        else:
            handle = content
        # Each library takes longer to import than a small file takes to read.
        if kind == "parquet":
            from tokenmill._input.formats.parquet import cut_parquet

            yield from cut_parquet(handle, file, workers_can_open=handle is content)
        elif kind == "arrow":
            from tokenmill._input.formats.arrow import cut_arrow

            counted = 0
            for block in cut_arrow(handle, file.name):
                if handle is content:
                    block.stored_bytes = max(handle.tell() - counted, 0)
                    counted += block.stored_bytes
                yield block
        else:
            from tokenmill._input.formats.spreadsheet import cut_workbook

            handle.seek(0)
            yield from cut_workbook(handle.read(), file)


def read_file(file: File) -> Iterator[Rows]:
    """Each block's rows, valid and invalid, with their lines counted through the file."""
    return map(LineCounter().renumber, map(read, cut(file)))


class LineCounter:
    """For blocks that were read elsewhere. It must be given all of one file's, in order."""

    def __init__(self) -> None:
        self._before = 0

    def renumber(self, rows: Rows) -> Rows:
        before = self._before
        self._before += rows.line_count
        lines = [before + line for line in rows.lines]
        invalid = [(before + line, detail) for line, detail in rows.invalid]
        concerns = [(concern, before + line) for concern, line in rows.concerns]
        return replace(rows, lines=lines, invalid=invalid, concerns=concerns)
