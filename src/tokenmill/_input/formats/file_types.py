"""Decides a file's type: by the user's options, then by unmistakable content, then by suffix."""

import re
from typing import Literal

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import TokenmillError
from tokenmill._input.files.file import File, damaged, suffixes
from tokenmill._input.formats.json.rows import skip_gap
from tokenmill._input.formats.tables.dialect import Dialect, find_dialect
from tokenmill._input.formats.tables.header import count_known

BinaryType = Literal["parquet", "arrow", "workbook", "eval"]
TextType = Literal["jsonl", "json", "csv", "text"]

# The files of a folder that are read.
DATA_SUFFIXES = (
    *(".jsonl", ".ndjson", ".json", ".traj", ".eval", ".csv", ".tsv", ".txt"),
    *(".parquet", ".arrow", ".feather", ".xlsx", ".xls", ".ods"),
)
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj")
_PROSE_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst")
_JSON_ROW = re.compile(rb'[\s\[\x1e]*\{\s*"[^"\n]*"\s*:')
_WORKBOOK_PART = re.compile(rb"\[Content_Types\]\.xml|_rels/|xl/|docProps/|opendocument")
# The line under the header of a table in Markdown.
_MARKDOWN_RULE = re.compile(rb"^[ |:]*---[-: ]*\|[-|: ]*\r?$", re.MULTILINE)

_TABLE_IN_TEXT = Concern(
    "table_in_text",
    "the file was read as plain text, but has a table below its first lines. To read only the "
    "table, pass --file-type csv. To keep the text with no warning, pass --file-type text",
    "file",
)


def binary_type(head: bytes, name: str) -> BinaryType | None:
    if head.startswith(b"PAR1") and re.search(rb"[\0\x15]", head[:32]):
        return "parquet"
    if head.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        return "arrow"
    is_zip = head.startswith(b"PK\x03\x04")
    if is_zip and (suffixes(name)[0] == ".eval" or head[30:].startswith(b"_journal/")):
        return "eval"
    if head.startswith(b"\xd0\xcf\x11\xe0") or (is_zip and _WORKBOOK_PART.search(head)):
        return "workbook"
    if is_zip or head[257:263] in (b"ustar\0", b"ustar "):
        raise TokenmillError(f"{name}: this is an archive", "Unpack it, and name its folder.")
    return None


def text_type(head: bytes, file: File) -> tuple[TextType, list[tuple[Concern, int]]]:
    """The type, and a warning with its line if the choice is in doubt."""
    suffix, compression = suffixes(file.name)
    # Even an empty file has a header once it is compressed.
    if compression and file.size == 0:
        raise damaged(file.name, "file", "it has no bytes")
    if kind := _certain_type(head.removeprefix(b"\xef\xbb\xbf").lstrip(), file):
        return kind, []
    if head.lstrip().startswith(b"# aider chat started at "):
        raise TokenmillError(
            f"{file.name}: this is Aider's chat history, which lacks the model's prompts",
            "Log Aider's requests with a proxy. To train the file as text: --file-type text",
        )
    table = _table_in(head, suffix, file)
    if table and suffix in _PROSE_SUFFIXES and (table.title_lines or table.spaced):
        is_likely = table.title_lines and not table.spaced
        return "text", [(_TABLE_IN_TEXT, table.header_start)] if is_likely else []
    # Excel saves "Unicode Text" as a table in a .txt file.
    if table or suffix in (".xls", ".xlsx"):
        return "csv", []
    return "jsonl" if suffix in _JSON_SUFFIXES else "text", []


def _certain_type(head: bytes, file: File) -> TextType | None:
    reading = file.reading
    if reading.file_type != "auto":
        return reading.file_type
    suffix = suffixes(file.name)[0]
    # One --text-unit may serve a mix of files, so it spares those whose suffix promises rows.
    is_text = reading.text_unit != "line" and (suffix == ".txt" or suffix not in DATA_SUFFIXES)
    start = head[skip_gap(head) :]
    is_json = _JSON_ROW.match(start) or (suffix in _JSON_SUFFIXES and start[:1] in (b"[", b"{"))
    if is_json and not is_text:
        return "jsonl" if _is_line_by_line(start) else "json"
    if suffix in (".parquet", ".arrow", ".feather"):
        raise damaged(file.name, "file", "it does not begin as its suffix says it should")
    if _is_binary(head[:1024]):
        raise TokenmillError(
            f"{file.name}: the file is damaged, or of a type that cannot be read",
            "Known: JSON Lines, JSON, CSV, TSV, xlsx, Parquet, Arrow and text, compressed or not.",
        )
    if is_text:
        return "text"
    if suffix in (".csv", ".tsv") or reading.delimiter is not None:
        return "csv"
    # A banner or a damaged first line must not turn rows of JSON into text.
    lines = head.split(b"\n", 50)[:50]
    if 2 * sum(bool(_JSON_ROW.match(line)) for line in lines) > sum(map(bool, lines)):
        return "jsonl"
    return None


def _table_in(head: bytes, suffix: str, file: File) -> Dialect | None:
    dialect = find_dialect(head, suffix, file.reading)
    if dialect is None or count_known(dialect.header, file.reading) < 2:
        return None
    if dialect.delimiter == "|" and _MARKDOWN_RULE.search(head):
        return None
    return dialect if dialect.rows_fit or suffix not in _PROSE_SUFFIXES else None


def _is_binary(start: bytes) -> bool:
    # Text may have a stray control character. In compressed data, one byte in ten is one.
    controls = len(re.findall(rb"[\0-\x08\x0e-\x19]", start))
    return controls > 3 + len(start) // 32 or start.startswith(b"%PDF-")


def _is_line_by_line(head: bytes) -> bool:
    lines = [line for line in head.split(b"\n", 200)[:200] if line.strip()]
    first = lines[0].strip()
    if first.startswith(b"["):
        # Either each line is a list of messages, or the file is an array of rows.
        is_chat = re.match(rb'\[\s*\{\s*"(role|content|from|value)"', first)
        return bool(is_chat) and not first.endswith((b"}", b","))
    if first.endswith((b"{", b"[")):
        return False
    # Where objects are written over several lines, few lines begin with a brace.
    return first.endswith(b"}") or 2 * sum(line.startswith(b"{") for line in lines) > len(lines)
