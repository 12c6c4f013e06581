"""One sheet of a workbook: xlsx, or the older xls and ods."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tokenmill._base.errors import TokenmillError, suggest
from tokenmill._input.files.file import File, damaged
from tokenmill._input.formats import blocks
from tokenmill._input.formats.blocks import Block, Rows
from tokenmill._input.formats.tables import (
    HEADER_WINDOW,
    add_cells,
    column_names,
    familiar,
    filled,
    find_header,
    is_row,
)


@dataclass(slots=True)
class SheetRows(Block):
    cells: list[list[str]]
    header: list[str]
    # The rows of the sheet that lie above these and in no earlier block.
    skip: int

    def rows(self, limit: int | None) -> Rows:
        rows = Rows(line_count=self.skip + len(self.cells))
        names = column_names(self.header)
        for line, cells in enumerate(self.cells, self.skip + 1):
            if is_row(cells, self.header):
                add_cells(rows, line, names, cells)
        return rows


def cut_workbook(data: bytes, file: File) -> Iterator[Block]:
    _check_sums(data, file.name)
    try:
        table = _read_sheet(CalamineWorkbook.from_filelike(io.BytesIO(data)), file)
    except (CalamineError, OSError) as error:
        raise damaged(file.name, "workbook", error) from None
    top = next((index for index, cells in enumerate(table) if filled(cells)), 0)
    if (index := find_header(table[top : top + HEADER_WINDOW], file.reading)) is None:
        return
    index += top
    skip = start = index + 1
    size = 0
    for stop in range(start + 1, len(table) + 1):
        size += sum(map(len, table[stop - 1]))
        if size >= blocks.BLOCK_BYTES or stop == len(table):
            stored = (file.size or 0) * (skip + stop - start) // len(table)
            yield SheetRows(table[start:stop], table[index], skip, stored_bytes=stored)
            skip, start, size = 0, stop, 0


def _check_sums(data: bytes, name: str) -> None:
    """Calamine stops before a part's checksum, so damage could pass as a shorter sheet."""
    if not data.startswith(b"PK"):
        return
    try:
        failed = zipfile.ZipFile(io.BytesIO(data)).testzip()
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise damaged(name, "workbook", error) from None
    if failed:
        raise damaged(name, "workbook", f"{failed} fails its checksum")


def _read_sheet(book: CalamineWorkbook, file: File) -> list[list[str]]:
    def table(name: str) -> list[list[str]]:
        cells = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        return [[_text(cell) for cell in row] for row in cells]

    if (wanted := file.reading.sheet) is not None:
        if wanted not in book.sheet_names:
            raise TokenmillError(
                f'{file.name}: there is no sheet "{wanted}"', suggest(wanted, book.sheet_names)
            )
        return table(wanted)
    tables = {
        sheet.name: rows
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
        and sheet.visible == SheetVisibleEnum.Visible
        and (rows := table(sheet.name))
    }
    # A sheet of one column with no known header holds notes.
    with_data = [
        name
        for name, rows in tables.items()
        if len(rows[0]) > 1 or any(familiar(row, file.reading) for row in rows[:HEADER_WINDOW])
    ] or list(tables)
    if len(with_data) > 1:
        names = ", ".join(f'"{name}"' for name in with_data)
        raise TokenmillError(
            f"{file.name}: the workbook has several sheets: {names}",
            f'Say which to read: --sheet "{with_data[0]}"',
        )
    return tables[with_data[0]] if with_data else []


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    # A workbook stores every number as a float, and shows 15 digits of it.
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else f"{cell:.15g}"
    return str(cell).replace("\r\n", "\n")
