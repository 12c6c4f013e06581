"""Turns files and in-memory data into chats and texts. May import `_base` and `_config`.

`find` lists the files, `cut` divides one into blocks, and `read` parses a block into rows.
`logs` turns a log into rows, and `shapes` turns rows into chats.
"""

from tokenmill._input.files.file import File, LeftOut, Missing
from tokenmill._input.finding import find, list_source
from tokenmill._input.formats.blocks import Block, LineCounter, Pointer, Rows, content_hash, read
from tokenmill._input.formats.bundle import Bundle
from tokenmill._input.formats.cutting import check_together, cut, read_file
from tokenmill._input.formats.memory import rows_of_batch

__all__ = [
    "Block",
    "Bundle",
    "File",
    "LeftOut",
    "LineCounter",
    "Missing",
    "Pointer",
    "Rows",
    "check_together",
    "content_hash",
    "cut",
    "find",
    "list_source",
    "read",
    "read_file",
    "rows_of_batch",
]
