"""Files and in-memory data to rows: `find` lists the files, `cut` makes blocks, `read` parses one.

A new file type is a module with a cutter and a `Block`, and a line in `cutting`.
"""

from tokenmill._readers.batches import rows_of_batch
from tokenmill._readers.blocks import Block, Rows, read
from tokenmill._readers.cutting import cut
from tokenmill._readers.files import File
from tokenmill._readers.finding import find

__all__ = ["Block", "File", "Rows", "cut", "find", "read", "rows_of_batch"]
