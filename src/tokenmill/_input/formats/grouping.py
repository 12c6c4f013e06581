"""`--group-by`: joins rows that each hold one message into one row for each chat.

Chats may be interleaved, so no chat is known to be whole until the file ends. The rows wait in a
temporary file, and only an index of them is kept in memory.
"""

import pickle
import re
from array import array
from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from itertools import pairwise
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import numpy as np

from tokenmill._base.errors import RowError, TokenmillError, suggest
from tokenmill._config.reading import fold
from tokenmill._input.files.file import File
from tokenmill._input.formats import blocks
from tokenmill._input.formats.blocks import Block, Rows
from tokenmill._input.shapes.values import is_missing, quoted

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
# These say where a message stands in its chat, the most telling first.
_ORDER_COLUMNS = (
    *("turn", "turn_id", "turn_index", "turn_number", "message_index", "position", "order"),
    *("sequence", "seq", "step", "timestamp", "created_at", "sent_at", "datetime", "date"),
)
_WHOLE_FLOAT = re.compile(r"(-?[0-9]+)\.0+")


@dataclass(slots=True)
class GroupedRows(Block):
    """Its lines count from the start of the file, since a chat's rows can be anywhere in it."""

    # Each chat has the line of its first row, and its rows, pickled.
    chats: list[tuple[int, list[bytes]]]
    # This is what --column gives as the columns of a message's role and content.
    named: dict[str, str]
    # --where reads these columns, whose names are folded.
    filtered_by: tuple[str, ...]
    # These are the invalid rows among these chats and, in the first block, the counts for the whole
    # file.
    rest: Rows

    def rows(self, limit: int | None) -> Rows:
        rows = self.rest.copy()
        rows.may_hold_bytes = True
        for line, pickled in self.chats[:limit]:
            try:
                messages = _in_order(list(map(pickle.loads, pickled)))
                rows.add(line, _as_chat(messages, self.named, self.filtered_by))
            except RowError as error:
                rows.invalid.append((line, error.detail))
        return rows


class _Index:
    """For each row, its chat's number and where it ends in the temporary file."""

    def __init__(self) -> None:
        self.number_of: dict[str, int] = {}
        self.first_lines = array("q")
        self.chats = array("q")
        self.ends = array("q", [0])
        # These chats have lost a row.
        self.broken: set[int] = set()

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
    filtered_by = _read_by(file.reading.where)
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
                yield GroupedRows(chats, named, filtered_by, rest, stored_bytes=stored)
                chats, size, rest = [], 0, Rows()
        rest.invalid += reversed(invalid)
        stored = (file.size or 0) * size // max(index.ends[-1], 1)
        yield GroupedRows(chats, named, filtered_by, rest, stored_bytes=stored)


def refuse_shared_chats(files: Iterable[tuple[File, Iterable[Rows]]]) -> None:
    """One id in two files is either one chat that was cut in two, or two chats."""
    first_file: dict[str | None, str] = {}
    for file, parts in files:
        column = None
        for rows in parts:
            column = column or _find_column(rows.values, file)
            for line, row in zip(rows.lines, rows.values, strict=True):
                key = _key(row, column)
                if key and (other := first_file.setdefault(key, file.name)) != file.name:
                    raise TokenmillError(
                        f'{file.name}:{line}: {other} has the "{column}" {quoted(key)} too',
                        "If that is one chat, join the files into one. If they are two chats, name "
                        "each file by itself.",
                    )


def _read_by(where: str | None) -> tuple[str, ...]:
    if not where:
        return ()
    from tokenmill._input.shapes.where import compiled_where

    return tuple(fold(name.partition(".")[0]) for name in compiled_where(where).names)


def _key(row: object, column: str | None) -> str | None:
    """Return a row's chat id. A table may write the id 1 as "1 " or as 1.0."""
    value = row.get(column) if isinstance(row, dict) else None
    text = "" if is_missing(value) else str(value).strip()
    return whole[1] if (whole := _WHOLE_FLOAT.fullmatch(text)) else text or None


def _spool(parts: Iterable[Rows], spool: BinaryIO, file: File) -> tuple[_Index, Rows]:
    index, rest, column = _Index(), Rows(), None
    lines = array("q")
    # Each invalid row comes with its cells, if it has any.
    lost: list[tuple[int, str, object]] = []
    for rows in parts:
        has_cells = len(rows.invalid_cells) == len(rows.invalid)
        for at, (line, detail) in enumerate(rows.invalid):
            lost.append((line, detail, rows.invalid_cells[at] if has_cells else None))
        rest.concerns += rows.concerns
        rest.passed_over += rows.passed_over
        column = column or _find_column(rows.values, file)
        for line, row in zip(rows.lines, rows.values, strict=True):
            if key := _key(row, column):
                index.add(key, line, spool.write(pickle.dumps(row)))
                lines.append(line)
            else:
                lost.append(
                    (line, f'the row has no "{column}", so it is in no chat. Fill it in.', row)
                )
    for line, detail, cells in lost:
        # A row whose id cannot be read may belong to the chat before it or the one after it.
        at, key = bisect(lines, line), _key(cells, column) or ""
        chats = (
            {index.number_of[key]}
            if key in index.number_of
            else {*index.chats[max(at - 1, 0) : at + 1]}
        )
        new = chats - index.broken
        index.broken |= new
        rest.invalid += [(line, f"{detail} A chat that it may belong to was left out.")] * len(new)
        rest.invalid += [] if new else [(line, detail)]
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
    for number, (line, (start, stop)) in enumerate(zip(index.first_lines, bounds, strict=True)):
        if number in index.broken:
            continue
        spans = [(ends[row], ends[row + 1] - ends[row]) for row in order[start:stop].tolist()]
        if sum(size for _, size in spans) > blocks.MAX_ROW_BYTES:
            yield line, None
            continue
        pickled = []
        for offset, size in spans:
            spool.seek(offset)
            pickled.append(spool.read(size))
        yield line, pickled


def _in_order(rows: list[dict[Any, Any]]) -> list[dict[Any, Any]]:
    """Sort the rows by a column of turns or times, since an export may list the newest first."""
    columns = {fold(str(name)): name for name in rows[0]}
    doubtful = None
    for name in filter(None, map(columns.get, _ORDER_COLUMNS)):
        try:
            places = [_place(row.get(name)) for row in rows]
            order = sorted(range(len(rows)), key=places.__getitem__)
        except (TypeError, ValueError):
            continue
        is_sorted = order == list(range(len(rows)))
        if len(set(places)) == len(rows) or (
            is_sorted and not doubtful and places[0] != places[-1]
        ):
            return [rows[at] for at in order]
        doubtful = doubtful or (None if is_sorted else name)
    if doubtful:
        raise RowError(
            f'the chat\'s rows are not in the order of "{doubtful}", and some have the same value',
            "Sort the file from the oldest message to the newest.",
        )
    return rows


def _place(value: Any) -> Any:
    if not isinstance(value, str):
        return value if isinstance(value, date) else float(value)
    try:
        return float(value)
    except ValueError:
        return datetime.fromisoformat(value.strip())


def _as_chat(
    rows: list[dict[Any, Any]], named: dict[str, str], filtered_by: tuple[str, ...]
) -> dict[str, object]:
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
        if folded in _CHAT_COLUMNS or folded in filtered_by:
            values = [value for value in values if value not in (None, "")] or [None]
        if values.count(values[0]) == len(values):
            chat[name] = values[0]
        elif folded in filtered_by:
            raise RowError(
                f'--where keeps or drops whole chats, and "{name}" differs within this one',
                'Give them one value. To leave one answer untrained, add a "weight" of 0 to it.',
            )
    messages = [
        {renamed.get(name, name): value for name, value in row.items() if name not in chat}
        for row in rows
    ]
    return {**chat, "messages": messages}
