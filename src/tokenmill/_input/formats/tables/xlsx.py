"""Reads from an xlsx file's XML what calamine does not report: checksums, errors and extent."""

import io
import posixpath
import re
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import lru_cache
from xml.etree import ElementTree

from tokenmill._input.files.file import damaged

_CHUNK_BYTES = 1 << 20
# A cell that is not empty: its column, its row, and its value if that is an error such as #N/A.
_CELL = re.compile(
    rb'<(?:\w+:)?c\b(?=[^>]*? r="([A-Z]{1,3})(\d{1,7})")'
    rb'(?:(?=[^>]*? t="e")[^>]*[^/]>[^#]{0,9000}?>(#[^<]*)<|[^>]*[^/]>(?!</))'
)
_END_OF_CELL = re.compile(rb".*(?:</(?:\w+:)?c>|</(?:\w+:)?row>)", re.DOTALL)


@dataclass(slots=True)
class SheetSurvey:
    cells: int = 0
    # The cells that lie furthest down and furthest to the right, as (row, column) from 1.
    lowest: tuple[int, int] = (0, 0)
    rightmost: tuple[int, int] = (0, 0)
    # For each row with errors, the error in each column.
    errors: dict[int, dict[int, str]] = field(default_factory=dict)


def survey_sheets(data: bytes, name: str) -> dict[str, SheetSurvey]:
    """By sheet name. Other kinds of workbook give no surveys."""
    if not data.startswith(b"PK"):
        return {}
    surveys = {}
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        sheets = _sheet_names(archive)
        # Every part is read to its end, which verifies its checksum. Calamine stops earlier, so
        # it could take a damaged sheet for a shorter one.
        for part in archive.infolist():
            with archive.open(part) as handle:
                pending, sheet = b"", sheets.get(part.filename)
                survey = SheetSurvey()
                while chunk := handle.read(_CHUNK_BYTES):
                    if sheet is not None:
                        pending = _add_cells(survey, pending + chunk)[-_CHUNK_BYTES:]
                if sheet is not None:
                    surveys[sheet] = survey
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise damaged(name, "workbook", error) from None
    return surveys


def cell_name(row: int, column: int) -> str:
    letters = ""
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row}"


def _sheet_names(archive: zipfile.ZipFile) -> dict[str, str]:
    """Maps each sheet's path in the archive to its name."""
    try:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    except (KeyError, ElementTree.ParseError):
        return {}
    paths = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in links}
    return {
        posixpath.normpath(paths[value]).lstrip("/"): sheet.get("name", "")
        for sheet in book.iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id") and value in paths
    }


def _add_cells(survey: SheetSurvey, xml: bytes) -> bytes:
    """Returns the text after the last whole cell."""
    end = whole.end() if (whole := _END_OF_CELL.match(xml)) else 0
    for letters, digits, error in _CELL.findall(xml, 0, end):
        place = row, column = int(digits), _column_number(letters)
        survey.cells += 1
        if row > survey.lowest[0]:
            survey.lowest = place
        if column > survey.rightmost[1]:
            survey.rightmost = place
        if error:
            survey.errors.setdefault(row, {})[column] = error.decode(errors="replace")[:20]
    return xml[end:]


@lru_cache(maxsize=1024)
def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**at for at, letter in enumerate(reversed(letters)))
