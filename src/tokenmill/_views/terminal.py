"""Text for a terminal. Control characters in a user's data or file names are shown escaped."""

import os
import re
import shutil
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import TextIO

# Control characters other than the line feed, marks that reorder text, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLE = re.compile("\x1b\\[[0-9;]*m")
_STYLES = {
    "bold": "1",
    "dim": "2",
    "red": "1;31",
    "yellow": "33",
    "blue": "34",
    "special": "1;35",
    "trained": "4;32",
    "trained special": "1;4;32",
}


def harmless(text: str) -> str:
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return harmless(text).replace("\n", "\\n")


def in_columns(rows: Sequence[Sequence[str]], left_aligned: int, gap: str = "  ") -> list[str]:
    """The first few columns are aligned on the left, and the rest on the right."""
    cells = [list(map(one_line, row)) for row in rows]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]

    def padded(at: int, cell: str) -> str:
        room = " " * (widths[at] - width_of(cell))
        return cell + room if at < left_aligned else room + cell

    return [gap.join(padded(at, cell) for at, cell in enumerate(row)) for row in cells]


def width_of(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)


def _broken(line: str, columns: int) -> str:
    plain = _STYLE.sub("", line)
    if width_of(plain) <= columns:
        return line
    indent, used, pieces = len(plain) - len(plain.lstrip(" ")) + 2, 0, []
    for gap, word in re.findall(r"( *)([^ ]+)", line):
        size = width_of(_STYLE.sub("", word))
        if used > indent and used + len(gap) + size > columns:
            gap, used = "\n" + " " * indent, -1
        pieces.append(gap + word)
        used += len(gap) + size
    return "".join(pieces)


class Terminal:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_interactive = stream.isatty() and os.environ.get("TERM") != "dumb"
        self.has_colour = self.is_interactive and not os.environ.get("NO_COLOR")

    @property
    def columns(self) -> int:
        return shutil.get_terminal_size().columns

    def styled(self, text: str, style: str = "") -> str:
        text = harmless(text)
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if style and self.has_colour else text

    def wrapped(self, text: str, first_column: int, indent: int, style: str = "") -> str:
        """Wrap text to the window's width. A pipe gets whole lines, which are easier to search."""
        if not self.is_interactive:
            return harmless(text)
        lines = textwrap.wrap(
            harmless(text),
            min(self.columns, 100),
            initial_indent=" " * first_column,
            subsequent_indent=" " * indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return self.styled("\n".join(lines).lstrip(), style)

    def print(self, *lines: str, wraps: bool = True) -> None:
        """On a terminal, a long line breaks between words. Code to copy is left as it is."""
        encoding = self._stream.encoding or "utf-8"
        text = "".join(f"{line}\n" for line in lines)
        if wraps and self.is_interactive:
            text = "\n".join(_broken(line, self.columns) for line in text.split("\n"))
        self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        self._stream.flush()
