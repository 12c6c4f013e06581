"""Parses JSON rows with msgspec. What it refuses goes to Python's more lenient parser."""

import json
import re
from contextlib import suppress
from io import BytesIO
from itertools import islice
from typing import Self

import msgspec

from tokenmill._input.formats.blocks import NOT_UTF8, Rows


class WrittenNumber(float):
    """A number that prints as it was written, in case its field wants text."""

    __slots__ = ("_text",)
    _text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number._text = text
        return number

    def __str__(self) -> str:
        return self._text


decode = msgspec.json.Decoder(float_hook=WrittenNumber).decode
_REFUSALS = (msgspec.DecodeError, ValueError, RecursionError)
_LENIENT = json.JSONDecoder(parse_float=WrittenNumber, strict=False)
# These may stand between rows: commas, the byte-order marks of files joined by `cat`, comments,
# and the Markdown fence around a model's answer.
_GAP = "(?:[\\s,\x1a\x1e]+|\ufeff|//.*|```\\w*)*"
_TEXT_GAP, _BYTES_GAP = re.compile(_GAP), re.compile(_GAP.encode())
_BLANK_LINES = re.compile(rb"\s*(?:\n|\Z)")


def skip_gap(data: bytes | bytearray, start: int = 0, end: int | None = None) -> int:
    """Return the position at which the next row can begin."""
    gap = _BYTES_GAP.match(data, start, len(data) if end is None else end)
    return gap.end() if gap else start


def parse_json_lines(data: bytes, limit: int | None) -> Rows:
    # Nearly always every line is a good row, and then no Python code runs for each line.
    with suppress(*_REFUSALS):
        # BytesIO finds lines several times faster than `split`.
        values = list(map(decode, islice(BytesIO(data), limit)))
        return Rows(values, list(range(1, len(values) + 1)), [], len(values))
    rows = Rows()
    view, start, line = memoryview(data), 0, 0
    while start < len(data) and (limit is None or len(rows.values) < limit):
        if blank := _BLANK_LINES.match(data, start):
            stop = blank.end()
            count = data.count(b"\n", start, stop) + (data[stop - 1 : stop] != b"\n")
            rows.pass_over("blank", count)
            line += count
        else:
            # Only a line feed ends a row: U+2028 may stand unescaped inside a string.
            stop = data.find(b"\n", start) + 1 or len(data)
            line += 1
            add_json(rows, line, view[start:stop])
        start = stop
    rows.line_count = line
    return rows


def add_json(rows: Rows, line: int, data: memoryview) -> None:
    try:
        rows.values.append(decode(data))
        rows.lines.append(line)
        return
    except _REFUSALS:
        pass
    try:
        values = _parse_leniently(str(data, "utf-8"))
        rows.pass_over("comment", not values)
        for value in values:
            rows.add(line, value)
    except UnicodeDecodeError:
        rows.invalid.append((line, NOT_UTF8))
    except RecursionError:
        rows.invalid.append((line, "the row's JSON is nested too deeply. Flatten it."))
    except json.JSONDecodeError as error:
        rows.invalid.append((line, _describe(error)))
    except ValueError:
        rows.invalid.append((line, "the row has a number with too many digits. Quote it."))


def _parse_leniently(text: str) -> list[object]:
    """Parse what msgspec refuses: NaN, a raw tab in a string, and several objects on a line."""
    values: list[object] = []
    position = 0
    while (gap := _TEXT_GAP.match(text, position)) and gap.end() < len(text):
        if values and not (isinstance(values[-1], dict) and text[gap.end()] == "{"):
            raise json.JSONDecodeError("Extra data", text, gap.end())
        value, position = _LENIENT.raw_decode(text, gap.end())
        values.append(value)
    return values


def _describe(error: json.JSONDecodeError) -> str:
    if error.msg.startswith("Unterminated") or not error.doc[error.pos :].strip():
        return "the row's JSON is cut off. Complete the row or remove it."
    near = error.doc[max(error.pos - 20, 0) : error.pos + 20].strip()
    return (
        f"the row is not valid JSON: {error.msg.removesuffix(' at')} at character "
        f"{error.pos + 1}, near {near!r}. Correct the row or remove it."
    )
