"""A block file: one encoded block on disk. Resuming and the cache both work in these units.

It has four parts: the tokens, the samples' extras, their kept columns and the block's summary. It
ends with the parts' offsets and a checksum. Nothing in it is a pickle, since a cache may be shared.
"""

import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar, get_origin

import msgspec
import numpy as np
from xxhash import xxh3_128

from tokenmill._base.concerns import Concern
from tokenmill._base.layout import ChatHashes, Identities, Index, Positions
from tokenmill._base.tokens import Extras, Ids, Numbers
from tokenmill._output.store import Place
from tokenmill._pipeline.storage.lengths import LengthTally
from tokenmill._pipeline.storage.row_keys import RowKeys
from tokenmill._pipeline.storage.token_files import TokenFiles

FORMAT_VERSION = 2
# The version, where the last three parts begin, and the checksum.
_END = struct.Struct("<QQQQ16s")
_EXTRAS, _KEPT, _SUMMARY = 1, 2, 3

Value = TypeVar("Value")


class Drop(NamedTuple):
    line: int
    reason: str
    detail: str


@dataclass(frozen=True, slots=True)
class Summary:
    """Lines count from the block's start."""

    index: Index
    identities: Identities
    keys: RowKeys
    line_count: int
    rows_read: int
    dropped: list[Drop]
    concerns: list[tuple[Concern, Numbers]]
    too_long: Numbers
    lengths: LengthTally
    # By line, the trained tokens that shortening took from a row's answers.
    trained_lost: dict[int, int]
    encoder: str
    # The line of a row on which the Rust core and the reference labeller differ.
    mismatch: int | None
    # The columns that its images need.
    image_columns: list[str]
    # For a concern: the first line that has it, and a sentence about that row.
    examples: dict[Concern, tuple[int, str]] = field(default_factory=dict)
    # For a concern whose message has "{cost}": about how many tokens its remedy would add.
    remedy_tokens: dict[Concern, int] = field(default_factory=dict)
    # The tokens that splitting chats for their history added, before the length limit.
    history_tokens: int = 0
    # For each sample: which window of its chat it is, from 1, and of how many. Both are 0 for a
    # sample that is not a window. Empty if the block has no windows.
    windows: Numbers = field(default_factory=lambda: np.empty((0, 2), np.int64))
    # The answers that do not fit even alone: the line, the message from 1, and the tokens needed.
    answers_too_long: list[tuple[int, int, int]] = field(default_factory=list)
    tool_results_cut: int = 0
    # The windows from which the chat's first user message was left out.
    windows_without_task: int = 0
    # How many of the rows that were dropped as too long are chats of several turns.
    too_long_with_turns: int = 0
    # The rest is filled in by `with_row_facts`.
    file_starts: list[int] = field(default_factory=lambda: [0])
    passed_over: dict[str, int] = field(default_factory=dict)
    events: dict[str, int] = field(default_factory=dict)
    # Each name that --where reads, and whether any row of the block has it.
    where_names: dict[str, bool] = field(default_factory=dict)
    # For each kept column: the types of its values, each with the first line that has it.
    kept_types: dict[str, dict[str, int]] = field(default_factory=dict)
    chats: ChatHashes = field(default_factory=ChatHashes.of_no_chats)


@dataclass(frozen=True, slots=True)
class EncodedBlock:
    tokens: Ids
    extras: list[Extras]
    summary: Summary
    # For each sample, the JSON of its row's value in each kept column.
    kept: Sequence[Sequence[str]] = ()


def store_block(folder: Place, name: str, block: EncodedBlock) -> None:
    parts: list[bytes | memoryview] = [block.tokens.view(np.uint8).data]
    for value in (block.extras, block.kept, block.summary):
        parts.append(msgspec.msgpack.encode(value, enc_hook=_to_plain))
    starts = list(accumulate(map(len, parts[:-1])))
    (folder / name).write(*parts, _end(name, starts, parts))


def load_summary(folder: Place, name: str) -> Summary | None:
    """Returns None if the block file is missing or damaged."""
    try:
        content = memoryview((folder / name).read())
        fields = _END.unpack(end := content[-_END.size :])
    except (FileNotFoundError, struct.error):
        return None
    if _end(name, list(fields[_EXTRAS : _SUMMARY + 1]), [content[: -_END.size]]) != end:
        return None
    summary = content[fields[_SUMMARY] : -_END.size]
    return msgspec.msgpack.decode(summary, type=Summary, dec_hook=_typed)


def gather_extras(files: TokenFiles, blocks: Positions, samples: Positions) -> list[Extras]:
    """The extras of sample `samples[i]` of block `blocks[i]`, for each i."""
    return _gather(files, blocks, samples, _EXTRAS, Extras, Extras())


def gather_kept(files: TokenFiles, blocks: Positions, samples: Positions) -> list[list[str]]:
    """The kept columns of sample `samples[i]` of block `blocks[i]`, for each i."""
    return _gather(files, blocks, samples, _KEPT, list[str], [])


def _gather(
    files: TokenFiles, blocks: Positions, samples: Positions, part: int, kind: Any, default: Value
) -> list[Value]:
    """Padding gets the default, as do the samples of a block in which this part is empty."""
    gathered, decode = [default] * len(blocks), msgspec.msgpack.Decoder(kind).decode
    for block, name in files.names.items():
        start, stop = _END.unpack((files.folder / name).read(-_END.size))[part : part + 2]
        content = (files.folder / name).read(start, stop)
        stored = msgspec.msgpack.decode(content, type=list[msgspec.Raw])
        for at in np.flatnonzero(blocks == block).tolist() if stored else ():
            gathered[at] = decode(stored[samples[at]])
    return gathered


def _end(name: str, starts: list[int], parts: Sequence[bytes | memoryview]) -> bytes:
    # The checksum covers the name, so that a file under the wrong name counts as damaged.
    digest = xxh3_128(f"{name} {starts}".encode())
    for part in parts:
        digest.update(part)
    return _END.pack(FORMAT_VERSION, *starts, digest.digest())


def _to_plain(value: Any) -> object:
    return value.dtype.str, value.tobytes(), value.shape


def _typed(kind: Any, value: Any) -> object:
    if get_origin(kind) is Counter:
        return Counter(value)
    dtype, content, shape = value
    return np.frombuffer(content, dtype).reshape(shape)
