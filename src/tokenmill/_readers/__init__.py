"""Files and in-memory data to rows: `find` lists the files, `cut` makes blocks, `read` parses one.

`read_file` does the last two for a whole file. CONTRIBUTING.md says how to add a file type.
"""

from tokenmill._readers.batches import rows_of_batch
from tokenmill._readers.blocks import Block, Pointer, Rows, content_hash, read
from tokenmill._readers.cutting import cut
from tokenmill._readers.files import File, Missing
from tokenmill._readers.finding import find
from tokenmill._readers.numbering import LineCounter, read_file

__all__ = [
    "Block",
    "File",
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
