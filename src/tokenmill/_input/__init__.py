"""Files and in-memory data to chats and texts. May import `_base` and `_config`.

`find` lists the files, `cut` makes blocks, `read` parses one, and `shapes` interprets its rows.
"""

from tokenmill._input.files.file import File, LeftOut, Missing
from tokenmill._input.finding import find
from tokenmill._input.formats.blocks import Block, Pointer, Rows, content_hash, read
from tokenmill._input.formats.cutting import LineCounter, cut, read_file
from tokenmill._input.formats.memory import rows_of_batch

__all__ = [
    "Block",
    "File",
    "LeftOut",
    "LineCounter",
    "Missing",
    "Pointer",
    "Rows",
    "content_hash",
    "cut",
    "find",
    "read",
    "read_file",
    "rows_of_batch",
]
