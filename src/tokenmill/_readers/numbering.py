"""Lines counted through a file. A block can only count its own, from 1."""

from collections.abc import Iterator

from tokenmill._readers.blocks import Rows, read
from tokenmill._readers.cutting import cut
from tokenmill._readers.files import File


def read_file(file: File) -> Iterator[Rows]:
    """Each block's rows, valid and invalid, with their lines counted through the file."""
    return map(LineCounter().renumber, map(read, cut(file)))


class LineCounter:
    """For blocks that were read elsewhere. It must be given all of one file's, in order."""

    def __init__(self) -> None:
        self._before = 0

    def renumber(self, rows: Rows) -> Rows:
        before = self._before
        self._before += rows.line_count
        lines = [before + line for line in rows.lines]
        invalid = [(before + line, detail) for line, detail in rows.invalid]
        return Rows(rows.values, lines, invalid, rows.line_count)
