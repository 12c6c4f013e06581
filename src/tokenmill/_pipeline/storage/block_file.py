"""An encoded block as one file: the unit of resuming and of the cache.

It holds the tokens, the samples' extras and the block's summary, and ends with their sizes and a
checksum. Nothing in it is a pickle, since a cache may be shared.
"""

import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_origin

import msgspec
import numpy as np
from xxhash import xxh3_128

from tokenmill._base.concerns import Concern
from tokenmill._base.layout import Identities, Index, Positions
from tokenmill._base.tokens import Extras, Ids, Numbers
from tokenmill._output.store import Place
from tokenmill._pipeline.storage.lengths import LengthTally
from tokenmill._pipeline.storage.token_files import TokenFiles

FORMAT_VERSION = 1
# The version, where the extras and the summary begin, and the checksum of the name and the rest.
_END = struct.Struct("<QQQ16s")


class Drop(NamedTuple):
    line: int
    reason: str
    detail: str


@dataclass(frozen=True, slots=True)
class Summary:
    """Lines count from the block's start."""

    index: Index
    identities: Identities
    line_count: int
    rows_read: int
    dropped: list[Drop]
    concerns: list[tuple[Concern, Numbers]]
    too_long: Numbers
    lengths: LengthTally
    # By line, the trained tokens that shortening took from a row's answers.
    trained_lost: dict[int, int]
    encoder: str
    # The line of a row on which the fast path and the reference differ.
    mismatch: int | None
    # The columns that its images need.
    image_columns: list[str]
    # For a concern: the first line that has it, and a sentence about that row.
    examples: dict[Concern, tuple[int, str]] = field(default_factory=dict)
    # For a concern whose message has "{cost}": about how many tokens its remedy would add.
    remedy_tokens: dict[Concern, int] = field(default_factory=dict)
    # The tokens that splitting chats for their history added, before the length limit.
    history_tokens: int = 0


@dataclass(frozen=True, slots=True)
class EncodedBlock:
    tokens: Ids
    extras: list[Extras]
    summary: Summary


def store_entry(folder: Place, name: str, block: EncodedBlock) -> None:
    tokens, extras = block.tokens.view(np.uint8).data, msgspec.msgpack.encode(block.extras)
    summary = msgspec.msgpack.encode(block.summary, enc_hook=_to_plain)
    end = _end(name, len(tokens), len(tokens) + len(extras), [tokens, extras, summary])
    (folder / name).write(tokens, extras, summary, end)


def load_summary(folder: Place, name: str) -> Summary | None:
    """None if the entry is missing or damaged."""
    try:
        entry = memoryview((folder / name).read())
        _, extras_at, summary_at, _ = _END.unpack(end := entry[-_END.size :])
    except (FileNotFoundError, struct.error):
        return None
    if _end(name, extras_at, summary_at, [entry[: -_END.size]]) != end:
        return None
    return msgspec.msgpack.decode(entry[summary_at : -_END.size], type=Summary, dec_hook=_typed)


def gather_extras(files: TokenFiles, blocks: Positions, samples: Positions) -> list[Extras]:
    """`samples` count from their block's first. Padding has none, and nor do some blocks."""
    gathered = [Extras()] * len(blocks)
    for block, name in files.names.items():
        _, start, stop, _ = _END.unpack((files.folder / name).read(-_END.size))
        stored = msgspec.msgpack.decode((files.folder / name).read(start, stop), type=list[Extras])
        for at in np.flatnonzero(blocks == block).tolist() if stored else ():
            gathered[at] = stored[samples[at]]
    return gathered


def _end(name: str, extras_at: int, summary_at: int, parts: Sequence[bytes | memoryview]) -> bytes:
    digest = xxh3_128(f"{name} {extras_at} {summary_at}".encode())
    for part in parts:
        digest.update(part)
    return _END.pack(FORMAT_VERSION, extras_at, summary_at, digest.digest())


def _to_plain(value: Any) -> object:
    return value.dtype.str, value.tobytes()


def _typed(kind: Any, value: Any) -> object:
    return Counter(value) if get_origin(kind) is Counter else np.frombuffer(value[1], value[0])
