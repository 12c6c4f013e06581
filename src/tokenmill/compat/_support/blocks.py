"""Encodes the blocks of some files on several cores, and stops at the first bad row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Protocol, TypeVar

from loky import cpu_count

from tokenmill._base.errors import TokenmillError
from tokenmill._base.model import Model
from tokenmill._base.tokens import Ids, Numbers
from tokenmill._input import Block, File, LineCounter, Rows, read
from tokenmill._pipeline.executors import Executor, in_threads
from tokenmill._tokenizer.encoding import Encoder


class BareEncoder(Protocol):
    """Texts to ids, with no template, BOS or labels."""

    def ids(self, texts: list[str]) -> tuple[Ids, Numbers]: ...


Result = TypeVar("Result")
# It may add to the rows' `invalid`.
EncodeRows = Callable[[BareEncoder, Rows], Result]

# More threads than this only wait for the GIL.
_MOST_THREADS = 8
# Each thread fills a cache of its own, which a file of fewer bytes than this does not repay.
_SMALL_FILE = 1 << 20


def start_encoders(
    model: Model, files: Sequence[File], most_workers: int | None = None
) -> AbstractContextManager[Executor[BareEncoder]]:
    """Both the core and `tokenizers` release the GIL on a block, so threads are enough."""
    is_small = all(file.text_size is not None and file.text_size < _SMALL_FILE for file in files)
    threads = min(cpu_count(), most_workers or _MOST_THREADS, 1 if is_small else _MOST_THREADS)
    return in_threads(Encoder(model), threads)


def encode_blocks(
    executor: Executor[BareEncoder], name: str, blocks: Iterable[Block], encode: EncodeRows[Result]
) -> Iterator[Result]:
    counter = LineCounter()
    for result, faults in executor.map(partial(_encode_block, encode), blocks):
        refuse_invalid(name, counter.renumber(faults))
        yield result


def refuse_invalid(name: str, rows: Rows) -> None:
    if rows.invalid:
        line, detail = min(rows.invalid)
        raise TokenmillError(f"{name}:{line}: {detail}")


def _encode_block(
    encode: EncodeRows[Result], encoder: BareEncoder, block: Block
) -> tuple[Result, Rows]:
    """Return the result, and the block's invalid rows.

    The valid ones are dropped to save memory.
    """
    rows = read(block)
    return encode(encoder, rows), Rows([], [], rows.invalid, rows.line_count)
