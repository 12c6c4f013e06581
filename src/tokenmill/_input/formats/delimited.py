"""CSV and TSV. Every cell stays the text that was written."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tokenmill._base.errors import TokenmillError
from tokenmill._input.files.file import File, suffixes
from tokenmill._input.files.streams import Stream
from tokenmill._input.formats import blocks
from tokenmill._input.formats.blocks import NOT_UTF8, Block, Rows
from tokenmill._input.formats.csv_layout import Layout, csv_reader, find_layout
from tokenmill._input.formats.tables import add_cells, column_names, is_row

_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(slots=True)
class DelimitedRows(Block):
    data: bytes
    layout: Layout
    # The lines of the title and header, in the first block.
    skip: int

    def rows(self, limit: int | None) -> Rows:
        layout, rows = self.layout, Rows()
        try:
            text, is_utf8 = self.data.decode(), True
        except UnicodeDecodeError:
            text, is_utf8 = self.data.decode(errors="surrogateescape"), False
        # Twice, for the CR CR LF that Python's csv module writes to a text file on Windows.
        lines = io.StringIO(text.replace("\r\n", "\n").replace("\r\n", "\n")).readlines()
        reader = csv_reader(iter(lines[self.skip :]), layout.delimiter, layout.spaced, strict=True)
        names = column_names(layout.header)
        # A delimiter at the end of the header adds no column that a row must have.
        least = max(number for number, cell in enumerate(layout.header, 1) if cell.strip())
        last = self.skip
        while last < len(lines) and (limit is None or len(rows.values) < limit):
            line, problem = last + 1, None
            try:
                cells = next(reader)
            except csv.Error:
                cells = lines[line - 1].rstrip("\n").split(layout.delimiter)
                problem = "a quote is stray or never closed. Write each quote inside a cell twice."
            last = self.skip + reader.line_num
            # Many writers of TSV never quote: a cell may simply begin with a quotation.
            if layout.delimiter == "\t" and last == line and len(cells) == len(names):
                problem = None
            if problem is None and not is_row(cells, layout.header):
                continue
            if not is_utf8 and _UNDECODED.search("".join(cells)):
                problem = NOT_UTF8
            elif not problem and (len(cells) < least or "".join(cells[len(names) :]).strip()):
                problem = _wrong_width(len(cells), least, layout.delimiter)
            if problem is None:
                add_cells(rows, line, names, cells)
            else:
                extent = f" The row runs over {last - line + 1} lines." if last > line else ""
                rows.invalid.append((line, problem + extent))
        rows.line_count = len(lines)
        return rows


def cut_delimited(stream: Stream, file: File) -> Iterator[Block]:
    name = file.name
    layout = find_layout(stream.head, suffixes(name)[0], file.reading)
    if layout is None:
        if any(chunk.strip(b"\xef\xbb\xbf\r\n\t ,;") for chunk in stream.chunks()):
            raise TokenmillError(f"{name}: there is no header", "Put one on the first line.")
        return
    if _UNDECODED.search("".join(layout.header)):
        raise TokenmillError(
            f"{name}:{layout.header_lines}: the header is not valid UTF-8",
            "Name the file's encoding, as in --encoding cp1252, or save it as UTF-8.",
        )
    whole_rows = _whole_rows(layout)
    skip, line = layout.header_lines, 1
    pending = b""
    # The title and header are not scanned, since a title may hold a stray quote.
    for _ in range(skip):
        head = stream.read(len(stream.head))
        first, newline, rest = head.partition(b"\n")
        stream.unread(rest)
        pending += first + newline
    start = len(pending)
    # A long row doubles what is read, so that scanning it again stays linear.
    while chunk := stream.read(max(blocks.BLOCK_BYTES, len(pending))):
        pending += chunk
        match = whole_rows.match(pending, start)
        if end := match.end() if match else start:
            yield DelimitedRows(pending[:end], layout, skip)
            line += pending.count(b"\n", 0, end)
            pending, skip, start = pending[end:], 0, 0
        if len(pending) > blocks.MAX_ROW_BYTES:
            raise _never_ends(name, line, f", or is over {blocks.MAX_ROW_BYTES >> 20} MB")
    if b"\n" in pending[start:].rstrip() and not whole_rows.fullmatch(pending + b"\n", start):
        raise _never_ends(name, line, "")
    if pending[start:]:
        yield DelimitedRows(pending, layout, skip)


def _whole_rows(layout: Layout) -> re.Pattern[bytes]:
    """Matches rows up to the last line break that is not inside a quoted cell."""
    delimiter = re.escape(layout.delimiter)
    spaces = " *+" if layout.spaced else ""
    # Possessive, so that memory does not grow with a row. Each repeated group is atomic too,
    # since before Python 3.11.5 a possessive one could keep the position of its failed attempt.
    cell = rf'{spaces}(?:"[^"]*+(?>""[^"]*+)*+"|(?!"))[^{delimiter}\n]*+'
    return re.compile(rf"(?>{cell}(?>{delimiter}{cell})*+\n)*+".encode())


def _wrong_width(cells: int, columns: int, delimiter: str) -> str:
    return (
        f"the row has {cells} cell{'s' * (cells != 1)} and the header has {columns}. Put quotes "
        f"around any cell that holds {delimiter!r} or a line break, or pass another --delimiter."
    )


def _never_ends(name: str, line: int, alternative: str) -> TokenmillError:
    return TokenmillError(
        f"{name}:{line}: the row has a quote that is never closed{alternative}",
        "Close it, or copy the file again if it was cut off.",
    )
