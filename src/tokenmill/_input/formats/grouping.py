"""`--group-by`: joins rows that each hold one message into one row for each chat.

Chats may be interleaved, so no chat is known to be whole until the file ends. The rows wait in a
temporary file, and only an index of them is kept in memory.
"""

import pickle
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import numpy as np

from tokenmill._base.errors import TokenmillError, suggest
from tokenmill._config.reading import fold
from tokenmill._input.files.file import File
from tokenmill._input.formats import blocks
from tokenmill._input.formats.blocks import Block, Rows

_ROLE_COLUMNS = ("role", "speaker", "from", "author", "sender")
_CONTENT_COLUMNS = ("content", "text", "value", "message", "utterance")
# These belong to a message even where all of a chat's rows have the same value.
_MESSAGE_COLUMNS = {
    *("role", "content", "name", "tool_calls", "tool_call_id", "function_call"),
    *("reasoning", "reasoning_content", "thinking"),
    *("weight", "loss", "train", "training", "trainable", "loss_mask", "mask", "masked"),
}
# These belong to the chat even where only one of its rows has a value.
_CHAT_COLUMNS = {"system", "tools", "functions", "chat_template_kwargs"}


@dataclass(slots=True)
class GroupedRows(Block):
    """Its lines count from the start of the file, since a chat's rows can be anywhere in it."""

    # Each chat has the line of its first row, and its rows, pickled.
    chats: list[tuple[int, list[bytes]]]
    # This is what --column gives as the columns of a message's role and content.
    named: dict[str, str]
    # These are the invalid rows among these chats and, in the first block, the counts for the whole
    # file.
    rest: Rows

    def rows(self, limit: int | None) -> Rows:
        rows = self.rest.copy()
        rows.may_hold_bytes = True
        for line, pickled in self.chats[:limit]:
            rows.add(line, _as_chat(list(map(pickle.loads, pickled)), self.named))
        return rows


class _Index:
    """For each row, its chat's number and where it ends in the temporary file."""

    def __init__(self) -> None:
        self.number_of: dict[str, int] = {}
        self.first_lines = array("q")
        self.chats = array("q")
        self.ends = array("q", [0])

    def add(self, key: str, line: int, size: int) -> None:
        number = self.number_of.setdefault(key, len(self.number_of))
        if number == len(self.first_lines):
            self.first_lines.append(line)
        self.chats.append(number)
        self.ends.append(self.ends[-1] + size)


def group_rows(parts: Iterable[Rows], file: File) -> Iterator[Block]:
    """`parts` are the rows of all the file's blocks, with lines counted from its start."""
    named = {fold(key): name for key, name in file.reading.column.items() if name}
    named = {key: named[key] for key in ("role", "content") if key in named}
    with TemporaryFile() as spool:
        index, rest = _spool(parts, spool, file)
        # A block takes the invalid rows that lie before its last chat, so lines stay in order.
        invalid, rest.invalid = sorted(rest.invalid, reverse=True), []
        chats, size = [], 0
        for line, pickled in _chats(index, spool):
            while invalid and invalid[-1][0] < line:
                rest.invalid.append(invalid.pop())
            if pickled is None:
                rest.invalid.append((line, blocks.too_large()))
                continue
            chats.append((line, pickled))
            size += sum(map(len, pickled))
            if size >= blocks.BLOCK_BYTES:
                stored = (file.size or 0) * size // index.ends[-1]
                yield GroupedRows(chats, named, rest, stored_bytes=stored)
                chats, size, rest = [], 0, Rows()
        rest.invalid += reversed(invalid)
        stored = (file.size or 0) * size // max(index.ends[-1], 1)
        yield GroupedRows(chats, named, rest, stored_bytes=stored)


def _spool(parts: Iterable[Rows], spool: BinaryIO, file: File) -> tuple[_Index, Rows]:
    index, rest, column = _Index(), Rows(), None
    for rows in parts:
        rest.invalid += rows.invalid
        rest.concerns += rows.concerns
        rest.passed_over += rows.passed_over
        column = column or _find_column(rows.values, file)
        for line, row in zip(rows.lines, rows.values, strict=True):
            key = row.get(column) if isinstance(row, dict) else None
            if key is None or key == "" or key != key:
                detail = f'the row has no "{column}", so it is in no chat. Fill it in.'
                rest.invalid.append((line, detail))
            else:
                index.add(str(key), line, spool.write(pickle.dumps(row)))
    return index, rest


def _find_column(values: list[object], file: File) -> str | None:
    wanted = file.reading.group_by or ""
    found = {name: None for row in values if isinstance(row, dict) for name in row}
    names = [name for name in found if isinstance(name, str)]
    column = (
        wanted if wanted in found else next((n for n in names if fold(n) == fold(wanted)), None)
    )
    if column is None and values:
        raise TokenmillError(
            f'{file.name}: there is no column "{wanted}" (--group-by)', suggest(wanted, names)
        )
    return column


def _chats(index: _Index, spool: BinaryIO) -> Iterator[tuple[int, list[bytes] | None]]:
    """Chats in the order of their first rows. None stands for one that is over the limit."""
    numbers, ends = np.array(index.chats, np.int64), index.ends
    order = np.argsort(numbers, kind="stable")
    bounds = pairwise([0, *np.cumsum(np.bincount(numbers)).tolist()])
    for line, (start, stop) in zip(index.first_lines, bounds, strict=True):
        spans = [(ends[row], ends[row + 1] - ends[row]) for row in order[start:stop].tolist()]
        if sum(size for _, size in spans) > blocks.MAX_ROW_BYTES:
            yield line, None
            continue
        pickled = []
        for offset, size in spans:
            spool.seek(offset)
            pickled.append(spool.read(size))
        yield line, pickled


def _as_chat(rows: list[dict[Any, Any]], named: dict[str, str]) -> dict[str, object]:
    """A column with one value in all the rows is the chat's. The others are the messages'."""
    columns = {name: fold(str(name)) for row in rows for name in row}
    renamed = {}
    for key, usual in (("role", _ROLE_COLUMNS), ("content", _CONTENT_COLUMNS)):
        found = [name for name in columns if columns[name] in usual]
        if key not in named and key not in columns.values() and len(found) == 1:
            renamed[found[0]] = key
    of_messages = {*_MESSAGE_COLUMNS, *map(fold, named.values())}
    chat = {}
    for name, folded in columns.items():
        if folded in of_messages or name in renamed:
            continue
        values = [row.get(name) for row in rows]
        if folded in _CHAT_COLUMNS:
            values = [value for value in values if value is not None] or [None]
        if values.count(values[0]) == len(values):
            chat[name] = values[0]
    messages = [
        {renamed.get(name, name): value for name, value in row.items() if name not in chat}
        for row in rows
    ]
    return {**chat, "messages": messages}
