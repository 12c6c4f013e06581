"""CSV and TSV. Every cell stays the text that was written."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import TokenmillError
from tokenmill._input.files.file import File, suffixes
from tokenmill._input.files.streams import Stream
from tokenmill._input.formats import blocks
from tokenmill._input.formats.blocks import NOT_UTF8, Block, Rows
from tokenmill._input.formats.tables.dialect import Dialect, csv_reader, find_dialect
from tokenmill._input.formats.tables.header import Table, header_key

_UNDECODED = re.compile("[\udc80-\udcff]")
_JOINED_LINES = Concern(
    "joined_lines",
    "a cell that begins with a quote runs over several lines, each of which looks like a whole "
    "row. If they are rows, put quotes around that cell and write its own quote twice.",
)


@dataclass(slots=True)
class DelimitedRows(Block):
    data: bytes
    dialect: Dialect
    # Whether the block begins with the file's title and header.
    is_first: bool

    def rows(self, limit: int | None) -> Rows:
        return self.parse(limit)[0]

    def parse(self, limit: int | None) -> tuple[Rows, list[str]]:
        """Returns the rows, and the header that holds at the end of the block."""
        dialect, delimiter, rows = self.dialect, self.dialect.delimiter, Rows()
        data = self.data
        # Twice, for the CR CR LF that Python's csv module writes to a text file on Windows.
        for _ in range(2):
            data = data.replace(b"\r\n", b"\n") if b"\r" in data else data
        try:
            lines, is_utf8 = list(map(bytes.decode, io.BytesIO(data))), True
        except UnicodeDecodeError:
            lines, is_utf8 = io.StringIO(data.decode(errors="surrogateescape")).readlines(), False
        skip = dialect.header_end if self.is_first else 0
        if self.is_first:
            rows.pass_over("title", dialect.title_lines)
            rows.pass_over("blank", dialect.header_start - 1 - dialect.title_lines)
        reader = csv_reader(iter(lines[skip:]), delimiter, dialect.spaced, strict=True)
        table, last, empty = Table(dialect.header, rows), skip, 0
        columns = len(dialect.header)
        while last < len(lines) and (limit is None or len(rows.values) < limit):
            line, problem = last + 1, None
            try:
                # Empty lines are skipped in one step, as there may be millions.
                cells = next(filter(None, reader), [])
            except csv.Error:
                problem = "a quote is stray or never closed. Write each quote inside a cell twice."
            before, last = last, skip + reader.line_num
            if lines[line - 1] == "\n":
                gap = "".join(lines[before:last])
                line += len(gap) - len(gap.lstrip("\n"))
                empty += line - before - 1
                if line > last:
                    break
            if problem:
                cells = lines[line - 1].rstrip("\n").split(delimiter)
            # Many programs write TSV without quoting, so a cell may simply begin with a quote.
            if delimiter == "\t" and last == line and len(cells) == columns:
                problem = None
            if problem is None and not table.is_data(line, cells):
                continue
            if not is_utf8 and _UNDECODED.search("".join(cells)):
                problem = NOT_UTF8
            elif not problem and (len(cells) < table.width or "".join(cells[columns:]).strip()):
                problem = _wrong_width(len(cells), table.width, delimiter)
            if problem:
                extent = f" The row runs over {last - line + 1} lines." if last > line else ""
                rows.invalid.append((line, problem + extent))
                rows.invalid_cells.append(dict(zip(table.header, cells, strict=False)))
                continue
            table.add(line, cells)
            if delimiter == "\t" and last > line and _are_rows(lines[line - 1 : last], columns):
                rows.concerns.append((_JOINED_LINES, line))
        rows.pass_over("blank", empty)
        rows.line_count = len(lines)
        return rows, table.header


def _are_rows(lines: list[str], columns: int) -> bool:
    return columns > 1 and all(line.count("\t") == columns - 1 for line in lines if line != "\n")


def cut_delimited(stream: Stream, file: File) -> Iterator[Block]:
    name = file.name
    dialect = find_dialect(stream.head, suffixes(name)[0], file.reading)
    if dialect is None:
        chunks = iter(lambda: stream.read(blocks.BLOCK_BYTES), b"")
        if any(chunk.strip(b"\xef\xbb\xbf\r\n\t ,;") for chunk in chunks):
            raise TokenmillError(f"{name}: there is no header", "Put one on the first line.")
        return
    if _UNDECODED.search("".join(dialect.header)):
        raise TokenmillError(
            f"{name}:{dialect.header_end}: the header is not valid UTF-8",
            "Name the file's encoding, as in --encoding cp1252, or save it as UTF-8.",
        )
    whole_rows = _whole_rows(dialect)
    # The title and header are not scanned for quotes, since a title may hold a stray one.
    pending = b"".join(stream.readline(len(stream.head)) for _ in range(dialect.header_end))
    start, line = len(pending), 1
    # A long row doubles what is read, so that scanning it again takes linear time.
    while chunk := stream.read(max(blocks.BLOCK_BYTES, len(pending))):
        pending += chunk
        match = whole_rows.match(pending, start)
        if end := match.end() if match else start:
            yield (block := DelimitedRows(pending[:end], dialect, is_first=line == 1))
            if _may_reorder_columns(block):
                dialect = replace(dialect, header=block.parse(None)[1])
            line += pending.count(b"\n", 0, end)
            pending, start = pending[end:], 0
        if len(pending) > blocks.MAX_ROW_BYTES:
            raise _never_ends(name, line, f", or is over {blocks.MAX_ROW_BYTES >> 20} MB")
    if b"\n" in pending[start:].rstrip() and not whole_rows.fullmatch(pending + b"\n", start):
        raise _never_ends(name, line, "")
    if pending[start:]:
        yield DelimitedRows(pending, dialect, is_first=line == 1)


def _may_reorder_columns(block: DelimitedRows) -> bool:
    """Whether a line could be the header in another order. The next blocks must then know."""
    names = [header_key(cell) for cell in block.dialect.header if cell.strip()]
    if len(names) < 2:
        return False
    # A pattern for bytes ignores the case of ASCII letters only, so other letters match anything.
    patterns = [re.sub(r"[^\x00-\x7f]", ".{1,4}", re.escape(n.replace('"', '""'))) for n in names]
    delimiter = re.escape(block.dialect.delimiter)
    cell = rf'[" ]*(?:{"|".join(patterns)})[" ]*'
    header = rf"\n(?:\xef\xbb\xbf)?{delimiter}*{cell}(?:{delimiter}+{cell})+{delimiter}*\r*$"
    matches = re.findall(header.encode(), b"\n" + block.data, re.IGNORECASE | re.MULTILINE)
    in_order = block.dialect.delimiter.join(block.dialect.header).encode()
    return any(match.replace(b'"', b"").strip(b"\r\n") != in_order for match in matches)


def _whole_rows(dialect: Dialect) -> re.Pattern[bytes]:
    """Matches rows up to the last line break that is not inside a quoted cell."""
    delimiter = re.escape(dialect.delimiter)
    spaces = " *+" if dialect.spaced else ""
    # Possessive, so that memory does not grow with a row. Each repeated group is atomic too,
    # since before Python 3.11.5 a possessive one could keep the position of its failed attempt.
    cell = rf'{spaces}(?:"[^"]*+(?>""[^"]*+)*+"|(?!"))[^{delimiter}\n]*+'
    return re.compile(rf"(?>{cell}(?>{delimiter}{cell})*+\n++)*+".encode())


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
