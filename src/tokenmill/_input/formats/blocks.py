"""A block is about 2 MB of input that any worker can parse, and `Rows` is the result."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, fields, replace

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._base.fingerprint import fingerprint

BLOCK_BYTES = 2 << 20
# A 50 MB book is three times that size once JSON has escaped it.
MAX_ROW_BYTES = 256 << 20

NOT_UTF8 = (
    "the row is not valid UTF-8. If the file has another encoding, name it, as in --encoding cp1252"
)


@dataclass(slots=True)
class Rows:
    """One block, parsed. Lines count from 1 in the block. A file with no lines numbers its rows."""

    values: list[object] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    # This has the line and the cause of each row that could not be parsed.
    invalid: list[tuple[int, str]] = field(default_factory=list)
    # This is what to add to the next block's lines. It may be too low if `read` was given a limit.
    line_count: int = 0
    # These are lines that hold no row, counted by kind, such as "blank", "title" or "repeated
    # header".
    passed_over: Counter[str] = field(default_factory=Counter)
    # These are the events of an agent's log that are not part of a chat, counted by type.
    events: Counter[str] = field(default_factory=Counter)
    # These are warnings about the file, each with its line. They hold even if no row there is kept.
    concerns: list[tuple[Concern, int]] = field(default_factory=list)
    # This has what was added to the lines of each of the block's files. Only a bundle has several.
    file_starts: list[int] = field(default_factory=lambda: [0])
    # A reader sets this if a text may be stored as bytes, which redaction must then look into.
    may_hold_bytes: bool = False
    # These are the cells of each invalid row of a table, by column, in the order of `invalid`.
    invalid_cells: list[dict[str, str]] = field(default_factory=list)
    # The user's own steps set these three. They left out the values at the `filtered` positions.
    filtered: dict[int, RowError] = field(default_factory=dict)
    where_names: dict[str, bool] = field(default_factory=dict)
    is_from_logs: bool = False

    def add(self, line: int, value: object) -> None:
        self.values.append(value)
        self.lines.append(line)

    def copy(self) -> "Rows":
        """Shares the values, but no list or counter."""
        return Rows(*(copy(getattr(self, own.name)) for own in fields(self)))

    def pass_over(self, kind: str, count: int = 1) -> None:
        if count:
            self.passed_over[kind] += count


@dataclass(slots=True)
class Block(ABC):
    # This is this block's part of the file's stored size.
    stored_bytes: int = field(default=0, kw_only=True, compare=False)

    @abstractmethod
    def rows(self, limit: int | None) -> Rows: ...

    def preview(self, limit: int) -> list[object]:
        """Rows from which the file's shape can be detected."""
        return read(self, limit).values

    def loaded(self) -> "Block":
        """Returns a block that holds its data, so that a change to the file cannot affect it."""
        return self

    def skipping(self, lines: Collection[int]) -> "Block":
        """Return a block that may give an empty row for each of these lines, to save parsing it."""
        return self


@dataclass(slots=True)
class Pointer(Block):
    """A block that holds only where its data is, which makes it cheap to send to a worker."""

    @abstractmethod
    def loaded(self) -> Block: ...

    def rows(self, limit: int | None) -> Rows:
        return self.loaded().rows(limit)


@dataclass(slots=True)
class WithConcerns(Block):
    """A file's first block, with the warnings that the cutter has about the file."""

    block: Block
    concerns: list[tuple[Concern, int]]

    def rows(self, limit: int | None) -> Rows:
        rows = self.block.rows(limit)
        rows.concerns += self.concerns
        return rows

    def loaded(self) -> Block:
        return replace(self, block=self.block.loaded())


def with_concerns(blocks: Iterable[Block], concerns: list[tuple[Concern, int]]) -> Iterator[Block]:
    for number, block in enumerate(blocks):
        is_first = concerns and number == 0
        yield WithConcerns(block, concerns, stored_bytes=block.stored_bytes) if is_first else block


def content_hash(block: Block) -> str:
    """Hashes a loaded block's data. The name of its file does not count."""
    held = [getattr(block, own.name) for own in fields(block) if own.compare]
    return fingerprint(type(block).__name__, held)


def read(block: Block, limit: int | None = None) -> Rows:
    """Return the block's rows, or only the first `limit` that can be parsed."""
    rows = block.rows(limit)
    if limit is not None:
        del rows.values[limit:], rows.lines[limit:]
    return rows


def too_large() -> str:
    return f"the row is over the limit of {MAX_ROW_BYTES >> 20} MB. Split it into several rows."


class LineCounter:
    """Makes lines count from the start of the file. Give it every block's rows, in order."""

    def __init__(self) -> None:
        self._before = 0

    def renumber(self, rows: Rows) -> Rows:
        before = self._before
        self._before += rows.line_count
        lines = [before + line for line in rows.lines]
        invalid = [(before + line, detail) for line, detail in rows.invalid]
        concerns = [(concern, before + line) for concern, line in rows.concerns]
        return replace(rows, lines=lines, invalid=invalid, concerns=concerns)
