"""Text for a terminal. Whatever came from a user's data or file names does nothing there."""

import os
import re
import shutil
import textwrap
from typing import TextIO

# Control characters but the line feed, and those that reorder text.
_ACTIVE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "33", "trained": "4;32"}


def harmless(text: str) -> str:
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


class Terminal:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_interactive = stream.isatty() and os.environ.get("TERM") != "dumb"
        self.has_colour = self.is_interactive and not os.environ.get("NO_COLOR")

    def styled(self, text: str, style: str = "") -> str:
        text = harmless(text)
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if style and self.has_colour else text

    def wrapped(self, text: str, first_column: int, indent: int) -> str:
        """Folded to the window. A pipe gets whole lines, which are easier to search."""
        if not self.is_interactive:
            return harmless(text)
        lines = textwrap.wrap(
            harmless(text),
            min(shutil.get_terminal_size().columns, 100),
            initial_indent=" " * first_column,
            subsequent_indent=" " * indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return "\n".join(lines).lstrip()

    def print(self, *lines: str) -> None:
        encoding = self._stream.encoding or "utf-8"
        text = "".join(f"{line}\n" for line in lines)
        self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        self._stream.flush()
