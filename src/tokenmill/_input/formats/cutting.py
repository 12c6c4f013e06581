"""Cuts a file into blocks, with the cutter for its type."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import BinaryIO

from msgspec import DecodeError

from tokenmill._input.files.compression import decompressed
from tokenmill._input.files.file import File, opened
from tokenmill._input.files.streams import HEAD_BYTES, Stream
from tokenmill._input.files.text_encoding import as_utf8
from tokenmill._input.formats import blocks
from tokenmill._input.formats.agent_log import Runs, cut_eval, log_among, log_in_object, whole_log
from tokenmill._input.formats.blocks import Block, LineCounter, Rows, read, with_concerns
from tokenmill._input.formats.file_types import BinaryType, TextType, binary_type, text_type
from tokenmill._input.formats.grouping import group_rows, refuse_shared_chats
from tokenmill._input.formats.json.rows import decode, parse_json_lines, skip_gap
from tokenmill._input.formats.json.single_object import as_one_chat, cut_single_object
from tokenmill._input.formats.json.stream import JsonRows, cut_json
from tokenmill._input.formats.lines import Lines, cut_lines, cut_ranges
from tokenmill._input.formats.memory import cut_memory
from tokenmill._input.formats.plain_text import cut_paragraphs, cut_whole, parse_text_lines
from tokenmill._input.formats.tables.delimited import cut_delimited

_ROWS_THAT_SHOW_A_LOG = 20


def cut(file: File) -> Iterator[Block]:
    if file.reading.group_by is None:
        return _cut(file)
    return group_rows(_numbered(_cut(file)), file)


def check_together(files: Sequence[File]) -> None:
    """Refuse one source's files if a chat of --group-by may run on from one to another."""
    if len(files) > 1 and files[0].reading.group_by is not None:
        refuse_shared_chats((file, _numbered(_cut(file))) for file in files if file.is_reachable)


def _numbered(parts: Iterator[Block]) -> Iterator[Rows]:
    return map(LineCounter().renumber, map(read, parts))


def _cut(file: File) -> Iterator[Block]:
    if file.rows is not None:
        yield from cut_memory(file.rows)
        return
    with opened(file) as handle:
        stored = Stream(handle.read)
        content = decompressed(stored, file.name)
        if binary := binary_type(content.head, file.name):
            in_place = content is stored and file.is_seekable
            yield from _cut_binary(binary, file, handle if in_place else content)
            return
        text = as_utf8(content, file)
        kind, concerns = text_type(text.head, file)
        in_place, counted = text is stored and file.is_seekable, 0
        for block in with_concerns(_cut_text(kind, text, file, in_place=in_place), concerns):
            if file.size is not None and not block.stored_bytes:
                block.stored_bytes, counted = stored.tell() - counted, stored.tell()
            yield block


def _cut_text(kind: TextType, text: Stream, file: File, *, in_place: bool) -> Iterator[Block]:
    """Cut a text into blocks. With `in_place`, workers can read their own ranges of the file."""
    unit = file.reading.text_unit
    if kind == "json":
        return _cut_json(text, file)
    if kind == "jsonl":
        return _cut_json_lines(text, file, in_place=in_place)
    if kind == "csv":
        return cut_delimited(text, file)
    if unit != "line":
        return cut_whole(text) if unit == "file" else cut_paragraphs(text, file.name)
    parse = parse_text_lines
    return cut_ranges(file, file.size or 0, parse) if in_place else cut_lines(text, parse)


def _cut_json(text: Stream, file: File) -> Iterator[Block]:
    if not text.head.startswith(b"{", skip_gap(text.head)):
        return _logs_or_rows(cut_json(text, file.name), file)
    # Most logs are small, and parsing one is faster than scanning it for the ends of rows.
    opening = text.read(blocks.BLOCK_BYTES)
    with suppress(DecodeError, ValueError, RecursionError):
        if not text.peek() and (log := log_in_object(decode(opening), opening, file)):
            return iter([log])
    text.unread(opening)
    pieces = cut_json(text, file.name)
    # A single object is one block, and what follows its last brace may be a second.
    first = list(islice(pieces, 3))
    with_rows = [block for block in first if skip_gap(block.data) < len(block.data)]
    if len(first) < 3 and len(with_rows) == 1 and len(with_rows[0].ends) == 1:
        return _cut_object(with_rows[0], with_rows[0].rows(1), file) or iter(first)
    return _logs_or_rows(chain(first, pieces), file)


def _logs_or_rows(pieces: Iterator[JsonRows], file: File) -> Iterator[Block]:
    """The file has several JSON values, which may be rows, events, runs, or one chat's messages."""
    first = list(islice(pieces, 1))
    values = [value for block in first for value in block.preview(_ROWS_THAT_SHOW_A_LOG)]
    pieces, log = chain(first, pieces), log_among(values, file)
    if log and not log[0].has_events:
        yield from map(Runs, pieces)
    elif log or as_one_chat(values, file):
        parts: list[Block] = []
        size = 0
        while size <= blocks.MAX_ROW_BYTES and (part := next(pieces, None)):
            parts.append(part)
            size += len(part.data)
        fits = size <= blocks.MAX_ROW_BYTES
        if log:
            yield whole_log(log, parts if fits else None, file)
        else:
            every = [part.rows(None) for part in parts] if fits else []
            is_whole = not any(rows.invalid for rows in every)
            chat = is_whole and as_one_chat([v for rows in every for v in rows.values], file)
            yield from [Lines(parse_json_lines, chat)] if chat else chain(parts, pieces)
    else:
        yield from pieces


def _cut_json_lines(text: Stream, file: File, *, in_place: bool) -> Iterator[Block]:
    opening = text.read(HEAD_BYTES) + text.readline(blocks.MAX_ROW_BYTES)
    opening += text.read(HEAD_BYTES)
    is_whole = not text.peek() and len(opening) <= blocks.MAX_ROW_BYTES
    block = Lines(parse_json_lines, opening)
    if is_whole and opening.count(b"\n") < _ROWS_THAT_SHOW_A_LOG:
        first = block.parsed = block.rows(None)
    else:
        first = block.rows(_ROWS_THAT_SHOW_A_LOG)
    if is_whole and (inside := _cut_object(block, first, file)):
        return inside
    if (log := log_among(first.values, file)) and log[0].has_events:
        data = opening + text.read(max(blocks.MAX_ROW_BYTES + 1 - len(opening), 0))
        parts: list[Block] = [Lines(parse_json_lines, data)]
        return iter([whole_log(log, parts if len(data) <= blocks.MAX_ROW_BYTES else None, file)])
    if log:
        text.unread(opening)
        return map(Runs, cut_lines(text, parse_json_lines))
    if is_whole and 0 < len(opening) <= blocks.BLOCK_BYTES:
        return iter([block])
    if in_place:
        return cut_ranges(file, file.size or 0, parse_json_lines)
    text.unread(opening)
    return cut_lines(text, parse_json_lines)


def _cut_object(block: Lines | JsonRows, parsed: Rows, file: File) -> Iterator[Block] | None:
    """Return None unless the block is one object that is an agent's log or holds other rows."""
    match parsed.values, parsed.invalid:
        case [dict() as whole], []:
            if log := log_in_object(whole, block.data, file):
                return iter([log])
            return cut_single_object(whole, file)
    return None


def _cut_binary(kind: BinaryType, file: File, content: BinaryIO) -> Iterator[Block]:
    with ExitStack() as stack:
        handle = content
        # These types keep their index at the end, so a stream is saved to a file first.
        if isinstance(content, Stream):
            handle = stack.enter_context(TemporaryFile())
            handle.writelines(iter(lambda: content.read(blocks.BLOCK_BYTES), b""))
        # Each library takes longer to import than a small file takes to read.
        if kind == "parquet":
            from tokenmill._input.formats.parquet import cut_parquet

            yield from cut_parquet(handle, file)
        elif kind == "eval":
            yield from cut_eval(handle, file)
        elif kind == "arrow":
            from tokenmill._input.formats.arrow import cut_arrow

            counted = 0
            for block in cut_arrow(handle, file.name):
                if handle is content:
                    block.stored_bytes = max(handle.tell() - counted, 0)
                    counted += block.stored_bytes
                yield block
        else:
            from tokenmill._input.formats.tables.workbook import cut_workbook

            handle.seek(0)
            yield from cut_workbook(handle.read(), file)


def read_file(file: File) -> Iterator[Rows]:
    """Yield each block's rows, valid and invalid, with lines counted from the file's start."""
    return _numbered(cut(file))
