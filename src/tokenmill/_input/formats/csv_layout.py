"""How a delimited file is laid out, from its first rows: the delimiter and the header."""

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
from tokenmill._input.formats.tables import HEADER_WINDOW, familiar, filled, find_header

if TYPE_CHECKING:
    from _csv import Reader

# Excel's hint, on a line of its own above the header.
_HINT = re.compile(r'"?sep=([,;|\t])"?\r?\n')


@dataclass(frozen=True, slots=True)
class Layout:
    delimiter: str
    # Whether a space follows each delimiter, as it does in the header.
    spaced: bool
    header: list[str]
    # The lines through the end of the header.
    header_lines: int


def csv_reader(lines: Iterator[str], delimiter: str, spaced: bool, strict: bool) -> "Reader":
    # The limit belongs to the process, and is 128 KB by default.
    csv.field_size_limit(max(csv.field_size_limit(), blocks.MAX_ROW_BYTES))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=strict)


def find_layout(head: bytes, suffix: str, reading: Reading) -> Layout | None:
    """None if there is nothing but blank rows."""
    text = head.decode("utf-8-sig", "surrogateescape")
    text = re.sub("\r{1,2}\n", "\n", text).replace("\r", " ")
    if hint := _HINT.match(text):
        text = text[hint.end() - 1 :]
    if reading.delimiter is not None:
        delimiters = _given(reading.delimiter)
    else:
        delimiters = hint[1] if hint else "\t,;|" if suffix == ".tsv" else ",\t;|"
    scored = [found for delimiter in delimiters if (found := _score(text, delimiter, reading))]
    return max(scored, key=lambda found: found[0])[1] if scored else None


def _given(delimiter: str) -> str:
    delimiter = {"tab": "\t", "\\t": "\t"}.get(delimiter, delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise UsageError(
            f"--delimiter: {delimiter!r} cannot separate cells",
            'Give one ASCII character, such as ";", or the word tab.',
        )
    return delimiter


def _score(text: str, delimiter: str, reading: Reading) -> tuple[tuple[int, int], Layout] | None:
    reader = csv_reader(io.StringIO(text), delimiter, spaced=False, strict=False)
    top = [(cells, reader.line_num) for cells in islice(reader, HEADER_WINDOW)]
    index = find_header([cells for cells, _ in top], reading)
    if index is None:
        return None
    header, header_lines = top[index]
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    if spaced:
        line = text.split("\n")[header_lines - 1]
        header = next(csv_reader(iter([line]), delimiter, spaced, strict=False), header)
    as_wide = sum(len(cells) == len(header) for cells, _ in top[index:])
    score = (familiar(header, reading), as_wide if filled(header) > 1 else 0)
    return score, Layout(delimiter, spaced, header, header_lines)
