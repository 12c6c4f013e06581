"""Detects a CSV file's delimiter and header from its first rows."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from tokenmill._base.errors import UsageError
from tokenmill._config.reading import Reading
from tokenmill._input.formats import blocks
from tokenmill._input.formats.tables.header import (
    HEADER_WINDOW,
    count_filled,
    count_known,
    find_header,
)

if TYPE_CHECKING:
    from _csv import Reader

# Excel's hint, on a line of its own above the header.
_HINT = re.compile(r'"?sep=([,;|\t])"?\r?\n')


@dataclass(frozen=True, slots=True)
class Dialect:
    delimiter: str
    # Whether a space follows each delimiter.
    spaced: bool
    header: list[str]
    # The numbers of the header's first and last lines.
    header_start: int
    header_end: int
    # How many lines above the header are not blank.
    title_lines: int
    # Whether most of the first rows are as wide as the header.
    rows_fit: bool


def csv_reader(lines: Iterator[str], delimiter: str, spaced: bool, strict: bool) -> "Reader":
    # The limit is global to the process, and is 128 KB by default.
    csv.field_size_limit(max(csv.field_size_limit(), blocks.MAX_ROW_BYTES))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=strict)


def find_dialect(head: bytes, suffix: str, reading: Reading) -> Dialect | None:
    """Returns None if the first rows are all blank."""
    text = head.decode("utf-8-sig", "surrogateescape")
    text = re.sub("\r{1,2}\n", "\n", text).replace("\r", " ")
    if hint := _HINT.match(text):
        text = text[hint.end() - 1 :]
    if reading.delimiter is not None:
        delimiters = _given(reading.delimiter)
    else:
        delimiters = hint[1] if hint else "\t,;|" if suffix == ".tsv" else ",\t;|"
    dialects = filter(None, (_with_delimiter(text, each, reading) for each in delimiters))
    return max(dialects, key=lambda dialect: _likelihood(dialect, reading), default=None)


def _given(delimiter: str) -> str:
    delimiter = {"tab": "\t", "\\t": "\t"}.get(delimiter, delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise UsageError(
            f"--delimiter: {delimiter!r} cannot separate cells",
            'Give one ASCII character, such as ";", or the word tab.',
        )
    return delimiter


def _with_delimiter(text: str, delimiter: str, reading: Reading) -> Dialect | None:
    reader = csv_reader(io.StringIO(text), delimiter, spaced=False, strict=False)
    top = [(cells, reader.line_num) for cells in islice(reader, HEADER_WINDOW)]
    index = find_header([cells for cells, _ in top], reading)
    if index is None:
        return None
    header, end = top[index]
    start = top[index - 1][1] + 1 if index else 1
    lines = text.split("\n", end)
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    if spaced:
        header = next(csv_reader(iter([lines[end - 1]]), delimiter, spaced, strict=False), header)
    fits = [len(cells) == len(header) for cells, _ in top[index:] if cells]
    title_lines = sum(bool(line.replace(delimiter, "").strip()) for line in lines[: start - 1])
    return Dialect(delimiter, spaced, header, start, end, title_lines, 2 * sum(fits) > len(fits))


def _likelihood(dialect: Dialect, reading: Reading) -> tuple[int, ...]:
    """An earlier header wins over a better-known one, which may be a table inside a cell."""
    known, filled = count_known(dialect.header, reading), count_filled(dialect.header)
    splits = len(dialect.header) > 1
    fits = splits and dialect.rows_fit
    is_first = known > 0 and dialect.title_lines == 0
    return (
        is_first and fits,
        known > 0 and fits,
        known > 0,
        fits,
        -dialect.header_start,
        known,
        filled,
    )
