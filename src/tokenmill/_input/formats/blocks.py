"""The unit of parallel work, and the rows that it holds."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field, fields

from tokenmill._base.concerns import Concern
from tokenmill._base.fingerprint import fingerprint

BLOCK_BYTES = 2 << 20
# A 50 MB book is three times that size once JSON has escaped it.
MAX_ROW_BYTES = 256 << 20

NOT_UTF8 = (
    "the row is not valid UTF-8. If the file has another encoding, name it, as in --encoding cp1252"
)


@dataclass(slots=True)
class Rows:
    """Lines count from 1 within the block. They number records where a file has no lines."""

    values: list[object] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    invalid: list[tuple[int, str]] = field(default_factory=list)
    # What to add to the next block's lines. It is not complete where `read` had a limit.
    line_count: int = 0
    # Lines that hold no row, counted by kind, such as "blank", "title" or "repeated header".
    passed_over: Counter[str] = field(default_factory=Counter)
    # The events of an agent's log that are not part of a chat, counted by type.
    events: Counter[str] = field(default_factory=Counter)
    # Warnings about the file, each with its line. They hold even if no row there is kept.
    concerns: list[tuple[Concern, int]] = field(default_factory=list)

    def add(self, line: int, value: object) -> None:
        self.values.append(value)
        self.lines.append(line)


@dataclass(slots=True)
class Block(ABC):
    # This block's part of the file's stored size.
    stored_bytes: int = field(default=0, kw_only=True)

    @abstractmethod
    def rows(self, limit: int | None) -> Rows: ...

    def loaded(self) -> "Block":
        """A block that holds the data itself, so that its rows can no longer change."""
        return self


@dataclass(slots=True)
class Pointer(Block):
    """Says where its data is, so it is small enough to send anywhere."""

    @abstractmethod
    def loaded(self) -> Block: ...

    def rows(self, limit: int | None) -> Rows:
        return self.loaded().rows(limit)


def content_hash(block: Block) -> str:
    """Equal for loaded blocks that give the same rows, whatever their files are called."""
    held = [getattr(block, own.name) for own in fields(block) if own.name != "stored_bytes"]
    return fingerprint(type(block).__name__, held)


def read(block: Block, limit: int | None = None) -> Rows:
    """The block's rows, or only the first `limit` that can be parsed."""
    rows = block.rows(limit)
    if limit is not None:
        del rows.values[limit:], rows.lines[limit:]
    return rows


def too_large() -> str:
    return f"the row is over the limit of {MAX_ROW_BYTES >> 20} MB. Split it into several rows."
