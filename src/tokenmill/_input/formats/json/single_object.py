"""A file that is one JSON value: an object with its rows under a key or by column, or one chat."""

import json
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import TokenmillError
from tokenmill._config.reading import fold
from tokenmill._input.files.file import File
from tokenmill._input.files.splits import ALL_SPLITS, no_such_split
from tokenmill._input.files.streams import Stream
from tokenmill._input.formats.blocks import Block, with_concerns
from tokenmill._input.formats.json.rows import parse_json_lines
from tokenmill._input.formats.lines import cut_lines
from tokenmill._input.formats.tables.header import known_columns

_CHAT_KEYS = {"messages", "conversations", "conversation", "contents", "dialog", "dialogue"}
# An object with one of these keys, or with a known column, is itself a row.
_ROW_KEYS = {*_CHAT_KEYS, "request", "body", "choices", "candidates", "requests", "turns", "chat"}
_ROLE_KEYS = {"role", "from", "speaker"}
# A row with another key, such as a chat's id, may be one message among those of many chats.
_MESSAGE_KEYS = {
    *("role", "content", "parts", "name", "tool_calls", "tool_call_id", "function_call", "refusal"),
    *("reasoning_content", "reasoning", "thinking", "weight", "annotations", "ts", "timestamp"),
}

_encode = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(str(number))).encode


def cut_single_object(whole: dict[str, Any], file: File) -> Iterator[Block] | None:
    """The blocks of the rows inside the object, or None if the object is itself a row."""
    rows, concerns = _by_column(whole, file), []
    if rows is None and (keys := _keys_with_rows(whole, file)):
        rows = (row for key in keys for row in whole[key])
        concerns = _unused_keys(whole, keys)
    if rows is None:
        return None
    lines = map(_as_line, rows)
    return with_concerns(cut_lines(Stream(lambda _: next(lines, b"")), parse_json_lines), concerns)


def as_one_chat(values: list[object], file: File) -> bytes | None:
    """Return the values as one row's JSON, if they are the messages of a single chat."""
    if not values or file.reading.schema or file.reading.group_by:
        return None
    if not all(isinstance(v, dict) and "role" in v and v.keys() <= _MESSAGE_KEYS for v in values):
        return None
    return _as_line({"messages": values})


def _by_column(whole: dict[str, Any], file: File) -> Iterable[object] | None:
    """The layouts of `Dataset.to_dict` and of pandas' `to_json`."""
    values = list(whole.values())
    if not values or "input_ids" in whole:
        return None
    if whole.keys() - {"index"} == {"columns", "data"}:
        names, rows = whole["columns"], whole["data"]
        if _is_list_of(names, str) and _is_list_of(rows, list):
            fits = all(len(row) == len(names) for row in rows)
            return (dict(zip(names, row, strict=True)) for row in rows) if fits else None
    if _is_list_of(values, dict):
        if _is_index(whole):
            return values
        if all(_is_index(column) and column.keys() == values[0].keys() for column in values):
            return ({name: column[at] for name, column in whole.items()} for at in values[0])
    if not _is_list_of(values, list) or len(set(map(len, values))) != 1:
        return None
    # In one row, a list holds messages or token ids. In a column, it holds texts or lists.
    chat_keys = _CHAT_KEYS | {fold(file.reading.column.get("messages", "messages"))}
    firsts = {name: column[0] for name, column in whole.items() if column}
    if any(_is_message(first, file) for first in firsts.values()):
        return None
    if any(fold(name) in chat_keys and type(first) is dict for name, first in firsts.items()):
        return None
    if not any(isinstance(first, str | list) for first in firsts.values()):
        return None
    return (dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True))


def _keys_with_rows(whole: dict[str, Any], file: File) -> list[str]:
    # This settles most files, and costs less than the next test.
    if not _ROW_KEYS.isdisjoint(whole):
        return []
    row_keys = (known_columns(file.reading) | _ROW_KEYS) - {"id"}
    row_keys |= {name.partition(".")[0] for name in row_keys}
    if any(fold(key) in row_keys for key in whole):
        return []
    keys = [k for k, v in whole.items() if _is_list_of(v, dict) and not _is_message(v[0], file)]
    wanted = file.reading.data_split
    if len(keys) < 2 or wanted == ALL_SPLITS:
        return keys
    if wanted is None:
        raise TokenmillError(
            f"{file.name}: the file has rows under several keys: {', '.join(keys[:20])}",
            f"Choose one, as in --data-split {shlex.quote(keys[0])}, "
            f"or read them all with --data-split {ALL_SPLITS}",
        )
    if wanted not in keys:
        raise no_such_split(file.name, wanted, keys)
    return [wanted]


def _unused_keys(whole: dict[str, Any], used: list[str]) -> list[tuple[Concern, int]]:
    """Warns of sentences beside the rows. A version, a name or a date is only metadata."""
    message = (
        'the key "{}" holds text beside the rows under "{}", and was not used. '
        "If it belongs to the rows, copy it into each."
    )
    return [
        (Concern("unused_key", message.format(key[:60], used[0][:60]), "file"), 1)
        for key, value in whole.items()
        if isinstance(value, str) and (" " in value.strip() or not value.isascii())
    ]


def _is_list_of(value: Any, kind: type) -> bool:
    return type(value) is list and bool(value) and all(type(item) is kind for item in value)


def _is_index(keys: dict[str, Any]) -> bool:
    return bool(keys) and all(map(str.isdecimal, keys))


def _is_message(value: object, file: File) -> bool:
    # With --group-by, rows are messages.
    if not isinstance(value, dict) or file.reading.group_by is not None:
        return False
    return file.reading.column.get("role") in value or not _ROLE_KEYS.isdisjoint(map(fold, value))


def _as_line(row: object) -> bytes:
    with suppress(UnicodeEncodeError):
        return _encode(row) + b"\n"
    # Python's encoder keeps a lone surrogate, so that only this row is refused.
    return json.dumps(row).encode() + b"\n"
