"""A file to its blocks, by the cutter for its type."""

from collections.abc import Iterator

from tokenmill._readers.blocks import Block
from tokenmill._readers.compression import decompressed
from tokenmill._readers.encoding import as_utf8
from tokenmill._readers.files import File, opened
from tokenmill._readers.json_rows import parse_json_lines
from tokenmill._readers.lines import cut_lines, cut_ranges
from tokenmill._readers.memory import cut_memory
from tokenmill._readers.streams import Stream


def cut(file: File) -> Iterator[Block]:
    if file.rows is not None:
        yield from cut_memory(file.rows)
        return
    with opened(file) as handle:
        stored = Stream(handle.read)
        text = as_utf8(decompressed(stored, file.name), file.reading.encoding)
        if text is stored and file.is_seekable:
            yield from cut_ranges(file, file.size or 0, parse_json_lines)
        else:
            yield from cut_lines(text, parse_json_lines)
