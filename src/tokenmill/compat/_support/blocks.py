"""Encodes the blocks of some files on several cores, and stops at the first bad row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from tokenmill._base.errors import TokenmillError
from tokenmill._base.model import Model
from tokenmill._input import Block, File, LineCounter, Rows, read
from tokenmill._pipeline.executors import (
    Executor,
    in_processes,
    in_threads,
    usable_cores,
    workers_that_fit,
)
from tokenmill._tokenizer.encoding import Encoders
from tokenmill._tokenizer.encoding.bare import CHARACTERS_PER_VOCABULARY_ENTRY, BareEncoder

Result = TypeVar("Result")
# It may add to the rows' `invalid`.
EncodeRows = Callable[[BareEncoder, Rows], Result]

# A process must start and load its tokenizers, so it needs this much text to earn its keep.
_BYTES_PER_PROCESS = 16 << 20


@contextmanager
def start_encoders(
    model: Model, files: Sequence[File], most_workers: int | None = None
) -> Iterator[Executor[BareEncoder]]:
    size = sum(file.text_size or 0 for file in files)
    patience = model.vocabulary_size * CHARACTERS_PER_VOCABULARY_ENTRY
    make_encoder = partial(BareEncoder.of_model, model, 0 if size > patience else patience)
    cores = min(usable_cores(), most_workers or usable_cores())
    processes = min(cores, size // _BYTES_PER_PROCESS, workers_that_fit())
    shares = Encoders(model).shares_well_among_threads
    if shares or processes < 2:
        with in_threads(make_encoder(), min(cores, 8) if shares else 1) as executor:
            yield executor
    else:
        with (
            TemporaryDirectory(prefix="tokenmill-") as folder,
            in_processes(make_encoder, processes, Path(folder)) as executor,
        ):
            yield executor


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
    """The result, and the block without its valid rows, which would be costly to send back."""
    rows = read(block)
    return encode(encoder, rows), Rows([], [], rows.invalid, rows.line_count)
