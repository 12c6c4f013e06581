"""What a file is. Its content decides, since names are often wrong; its name breaks ties."""

import re
from typing import Literal

from tokenmill._base.errors import TokenmillError
from tokenmill._input.files.file import File, damaged, suffixes
from tokenmill._input.formats.csv_layout import find_layout
from tokenmill._input.formats.json_rows import skip_gap
from tokenmill._input.formats.tables import familiar

BinaryType = Literal["parquet", "arrow", "workbook"]
TextType = Literal["jsonl", "json", "csv", "text"]

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_ROW = re.compile(rb'[\s\[\x1e]*\{\s*"[^"\n]*"\s*:')
_WORKBOOK_PART = re.compile(rb"\[Content_Types\]\.xml|_rels/|xl/|docProps/|opendocument")


def binary_type(head: bytes, name: str) -> BinaryType | None:
    if head.startswith(b"PAR1") and re.search(rb"[\0\x15]", head[:32]):
        return "parquet"
    if head.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        return "arrow"
    is_zip = head.startswith(b"PK\x03\x04")
    if head.startswith(b"\xd0\xcf\x11\xe0") or (is_zip and _WORKBOOK_PART.search(head)):
        return "workbook"
    if is_zip or head[257:263] in (b"ustar\0", b"ustar "):
        raise TokenmillError(f"{name}: this is an archive", "Unpack it, and name its folder.")
    return None


def text_type(head: bytes, file: File) -> TextType:
    reading = file.reading
    if reading.file_type != "auto":
        return reading.file_type
    suffix, compression = suffixes(file.name)
    head = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    start = head[skip_gap(head) :]
    if _JSON_ROW.match(start) or (suffix in _JSON_SUFFIXES and start.startswith((b"[", b"{"))):
        return "jsonl" if _is_line_by_line(start) else "json"
    if suffix in (".parquet", ".arrow", ".feather") or (compression and not head):
        raise damaged(file.name, "file", "it does not begin as its name says it should")
    if _is_binary(head[:1024]):
        raise TokenmillError(
            f"{file.name}: the file is damaged, or of a type that cannot be read",
            "Known: JSON Lines, JSON, CSV, TSV, xlsx, Parquet, Arrow and text, compressed or not.",
        )
    if suffix in (".csv", ".tsv") or reading.delimiter is not None:
        return "csv"
    # A banner or a damaged first line must not turn rows of JSON into text.
    lines = head.split(b"\n", 50)[:50]
    if 2 * sum(bool(_JSON_ROW.match(line)) for line in lines) > sum(map(bool, lines)):
        return "jsonl"
    # Excel saves "Unicode Text" as a table in a .txt file.
    layout = find_layout(head, suffix, reading)
    if layout and familiar(layout.header, reading) >= 2:
        is_first = layout.header_lines == 1 and not layout.spaced
        if is_first or layout.delimiter == "\t" or suffix != ".txt":
            return "csv"
    if suffix in _JSON_SUFFIXES:
        return "jsonl"
    return "csv" if suffix in (".xls", ".xlsx") else "text"


def _is_binary(start: bytes) -> bool:
    # A stray control character is text's own; one byte in ten of compressed data is one.
    controls = len(re.findall(rb"[\0-\x08\x0e-\x19]", start))
    return controls > 3 + len(start) // 32 or start.startswith(b"%PDF-")


def _is_line_by_line(head: bytes) -> bool:
    lines = [line for line in map(bytes.strip, head.split(b"\n")[:200]) if line]
    first = lines[0]
    if first.startswith(b"["):
        # Each row a list of messages, or else an array of rows.
        is_chat = re.match(rb'\[\s*\{\s*"(role|content|from|value)"', first)
        return bool(is_chat) and not first.endswith((b"}", b","))
    if first.endswith((b"{", b"[")):
        return False
    # In an object written over several lines, few lines begin one at the margin.
    margin = [line.startswith(b"{") for line in head.split(b"\n")[:200] if line.strip()]
    return first.endswith(b"}") or 2 * sum(margin) > len(margin)
