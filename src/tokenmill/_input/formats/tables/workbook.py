"""One sheet of a workbook: xlsx, or the older xls and ods."""

import io
import shlex
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import TokenmillError, suggest
from tokenmill._config.reading import Reading, fold
from tokenmill._input.files.file import File, damaged
from tokenmill._input.formats import blocks
from tokenmill._input.formats.blocks import Block, Rows, with_concerns
from tokenmill._input.formats.tables.header import (
    HEADER_WINDOW,
    Table,
    count_filled,
    count_known,
    find_header,
    known_columns,
)
from tokenmill._input.formats.tables.xlsx import SheetSurvey, cell_name, survey_sheets

# Calamine takes 32 bytes for each cell of the rectangle around the data, empty or not.
MAX_EMPTY_CELLS = 4_000_000
_EMPTY_CELLS_PER_FILLED = 20


@dataclass(frozen=True, slots=True)
class _Sheet:
    # The cells of each row that is not blank, by the row's number.
    cells: dict[int, list[str]]
    # For each row with errors, the error in each column. Both count from 1.
    errors: dict[int, dict[int, str]]
    # Each merged range's first row and column, and its last row.
    merged: list[tuple[int, int, int]]


@dataclass(slots=True)
class SheetRows(Block):
    """A sheet is in memory anyway, so the cutter has parsed these rows already."""

    parsed: Rows

    def rows(self, limit: int | None) -> Rows:
        return self.parsed.copy()


def cut_workbook(data: bytes, file: File) -> Iterator[Block]:
    surveys = survey_sheets(data, file.name)
    try:
        sheet, unused = _choose(CalamineWorkbook.from_filelike(io.BytesIO(data)), surveys, file)
    except (CalamineError, OSError) as error:
        raise damaged(file.name, "workbook", error) from None
    if sheet:
        yield from with_concerns(_cut_sheet(sheet, file), [(concern, 1) for concern in unused])


def _cut_sheet(sheet: _Sheet, file: File) -> Iterator[Block]:
    lines = list(sheet.cells)
    top = [sheet.cells.get(lines[0] + at, []) for at in range(HEADER_WINDOW)]
    header_line = lines[0] + (find_header(top, file.reading) or 0)
    title, lines = lines.index(header_line), lines[lines.index(header_line) + 1 :]
    _fill_merged(sheet, lines, header_line)

    rows = Rows()
    rows.pass_over("title", title)
    rows.pass_over("blank", header_line - 1 - title)
    width = max(map(len, sheet.cells.values()))
    table = Table(_padded(sheet.cells[header_line], width), rows)
    # The sheet's rows in earlier blocks, the last row seen, and this block's bytes.
    before, previous, size = 0, header_line, 0
    for line in lines:
        rows.pass_over("blank", line - previous - 1)
        previous, cells = line, _padded(sheet.cells[line], table.width)
        size += (row_size := sum(map(len, cells)) + len(cells))
        if row_size > blocks.MAX_ROW_BYTES:
            rows.invalid.append((line - before, blocks.too_large()))
        elif line in sheet.errors:
            _add_with_errors(rows, table, line, before, cells, sheet.errors[line], file.reading)
        elif table.is_data(line - before, cells):
            table.add(line - before, cells)
        if size >= blocks.BLOCK_BYTES or line == lines[-1]:
            rows.line_count = line - before
            yield SheetRows(rows, stored_bytes=(file.size or 0) * rows.line_count // lines[-1])
            rows, before, size = Rows(), line, 0
            table = Table(table.header, rows)


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


def _fill_merged(sheet: _Sheet, lines: list[int], header_line: int) -> None:
    """Copies a merged cell's value to the rows that it spans. Only the first one stores it."""
    for first, column, last in sheet.merged:
        if first <= header_line or column > len(sheet.cells.get(first, ())):
            continue
        error = sheet.errors.get(first, {}).get(column)
        for line in lines[bisect_right(lines, first) : bisect_right(lines, last)]:
            sheet.cells[line] = _padded(sheet.cells[line], column)
            sheet.cells[line][column - 1] = sheet.cells[first][column - 1]
            if error:
                sheet.errors.setdefault(line, {})[column] = error


def _add_with_errors(
    rows: Rows,
    table: Table,
    line: int,
    before: int,
    cells: list[str],
    errors: dict[int, str],
    reading: Reading,
) -> None:
    """An error makes the row invalid if its column is known to be used. Otherwise it warns."""
    ignored = {fold(column) for column, name in reading.column.items() if not name}
    concerns = []
    for column, error in errors.items():
        if fold(name := table.names[column - 1]) in ignored:
            continue
        remedy = f"Correct it, or ignore the column with --column {shlex.quote(name + '=')}"
        if fold(name) in known_columns(reading) - {"id"}:
            detail = f"the cell {cell_name(line, column)} has the error {error}. {remedy}"
            rows.invalid.append((line - before, detail))
            return
        message = (
            f'the column "{name}" has an error such as #N/A, which was read as empty. {remedy}'
        )
        concerns.append((Concern("error_cell", message), line - before))
    rows.concerns += concerns
    if table.is_data(line - before, cells):
        table.add(line - before, cells)


def _choose(
    book: CalamineWorkbook, surveys: dict[str, SheetSurvey], file: File
) -> tuple[_Sheet | None, list[Concern]]:
    """The sheet to read, and a warning for each other sheet that holds something."""

    def read(name: str) -> _Sheet:
        return _read_sheet(book, name, surveys.get(name, SheetSurvey()), file)

    if (wanted := file.reading.sheet) is not None:
        if wanted not in book.sheet_names:
            raise TokenmillError(
                f'{file.name}: there is no sheet "{wanted}"', suggest(wanted, book.sheet_names)
            )
        return (sheet if (sheet := read(wanted)).cells else None), []
    listed = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    visible = [each.name for each in listed if each.visible == SheetVisibleEnum.Visible]
    sheets = {name: sheet for name in visible if (sheet := read(name)).cells}
    tables = [name for name in sheets if _is_table(sheets[name], file.reading)] or list(sheets)
    if not tables:
        return None, []
    if len(tables) > 1:
        names = ", ".join(f'"{name}"' for name in tables)
        raise TokenmillError(
            f"{file.name}: the workbook has several sheets: {names}",
            f"Say which to read, as in --sheet {shlex.quote(tables[0])}",
        )
    hidden = [each.name for each in listed if each.name not in visible]
    others = [*sheets, *(name for name in hidden if name not in surveys or surveys[name].cells)]
    message = (
        'the sheet "{}" was not used. To read it, add the workbook as another source with its own '
        "sheet. To leave it out with no warning, pass --sheet {}"
    )
    return sheets[tables[0]], [
        Concern("unused_sheet", message.format(name, shlex.quote(tables[0])), "file")
        for name in others
        if name != tables[0]
    ]


def _is_table(sheet: _Sheet, reading: Reading) -> bool:
    """A sheet of one column with no known header is taken for notes."""
    rows = list(sheet.cells.values())
    return any(len(row) > 1 for row in rows) or any(
        count_known(row, reading) for row in rows[:HEADER_WINDOW]
    )


def _read_sheet(book: CalamineWorkbook, name: str, survey: SheetSurvey, file: File) -> _Sheet:
    empty = survey.lowest[0] * survey.rightmost[1] - survey.cells
    if empty > max(MAX_EMPTY_CELLS, _EMPTY_CELLS_PER_FILLED * survey.cells):
        far = dict.fromkeys(cell_name(*place) for place in (survey.lowest, survey.rightmost))
        raise TokenmillError(
            f'{file.name}: the sheet "{name}" reaches to {" and ".join(far)}, which makes over '
            f"{MAX_EMPTY_CELLS:,} empty cells",
            "Delete the stray cell far from the data, which may hold only a space.",
        )
    sheet = book.get_sheet_by_name(name)
    cells = {}
    # Calamine's rows start at the first row, but at the first column that is used.
    margin = [""] * (sheet.start[1] if sheet.start else 0)
    for line, values in enumerate(sheet.iter_rows() if sheet.start else (), 1):
        if values.count("") < len(values) or line in survey.errors:
            row = margin + list(map(_text, values))
            while row and not row[-1]:
                row.pop()
            if count_filled(row) or line in survey.errors:
                cells[line] = _padded(row, max(survey.errors.get(line, [0])))
    ranges = sheet.merged_cell_ranges or ()
    merged = [(first + 1, column + 1, last + 1) for (first, column), (last, _) in ranges]
    return _Sheet(cells, survey.errors, merged)


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    # A workbook stores every number as a float, and shows 15 digits of it.
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else f"{cell:.15g}"
    return str(cell).replace("\r\n", "\n")
