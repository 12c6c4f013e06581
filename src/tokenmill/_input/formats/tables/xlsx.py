"""Reads from an xlsx file's XML what calamine does not report: checksums, errors and extent."""

import io
import posixpath
import re
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO
from xml.etree import ElementTree

from tokenmill._input.files.file import damaged

_CHUNK_BYTES = 1 << 20
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, ElementTree.ParseError),
    *(EOFError, OSError, RuntimeError, ValueError),
)
_CELL_NAME = re.compile(r"([A-Z]{1,3})(\d{1,7})")


@dataclass(slots=True)
class SheetSurvey:
    cells: int = 0
    # These cells lie furthest down and furthest to the right. Each is (row, column), from 1.
    lowest: tuple[int, int] = (0, 0)
    rightmost: tuple[int, int] = (0, 0)
    # This maps each row with errors to the error in each column.
    errors: dict[int, dict[int, str]] = field(default_factory=dict)


def survey_sheets(data: bytes, name: str) -> dict[str, SheetSurvey]:
    """Survey each sheet, by its name. Other kinds of workbook give no surveys."""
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
                if part.filename in sheets:
                    surveys[sheets[part.filename]] = _survey(handle)
                while handle.read(_CHUNK_BYTES):
                    pass
    except _DAMAGE as error:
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


def _survey(sheet: IO[bytes]) -> SheetSurvey:
    survey = SheetSurvey()
    for _, element in ElementTree.iterparse(sheet):
        kind = element.tag.rpartition("}")[2]
        if kind == "row":
            element.clear()
        elif kind == "c" and len(element) and (name := _CELL_NAME.fullmatch(element.get("r", ""))):
            place = row, column = int(name[2]), _column_number(name[1])
            survey.cells += 1
            if row > survey.lowest[0]:
                survey.lowest = place
            if column > survey.rightmost[1]:
                survey.rightmost = place
            if element.get("t") == "e" and (error := element.findtext("{*}v")):
                survey.errors.setdefault(row, {})[column] = error[:20]
    return survey


@lru_cache(maxsize=1024)
def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(reversed(letters)))
