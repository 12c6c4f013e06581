"""A block file: one encoded block on disk. Resuming and the cache both work in these units.

It has five parts: the tokens, the samples' extras, their kept columns, the responses that have
reasoning, and the block's summary. It ends with the parts' offsets and a checksum. Nothing in it is
a pickle, since a cache may be shared.
"""

import struct
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, TypeVar, get_origin

import msgspec
import numpy as np
from msgspec import Struct
from xxhash import xxh3_128

from tokenmill._base.layout import Positions
from tokenmill._base.tokens import Extras, Ids
from tokenmill._output.store import Place
from tokenmill._pipeline.storage.answer_keys import Original
from tokenmill._pipeline.storage.summary import Summary
from tokenmill._pipeline.storage.token_files import TokenFiles

FORMAT_VERSION = 3
# A file ends with the version, where the last four parts begin, and the checksum.
_END = struct.Struct("<QQQQQ16s")
_EXTRAS, _KEPT, _ORIGINALS, _SUMMARY = 1, 2, 3, 4

Value = TypeVar("Value")


class EncodedBlock(Struct, frozen=True):
    tokens: Ids
    extras: list[Extras]
    # For each sample, this has the JSON of its row's value in each kept column.
    kept: Sequence[Sequence[str]]
    # These are keyed by their position among the block's answers.
    originals: dict[int, Original]
    summary: Summary


def store_block(folder: Place, name: str, block: EncodedBlock) -> None:
    parts: list[bytes | memoryview] = [block.tokens.view(np.uint8).data]
    for value in (block.extras, block.kept, block.originals, block.summary):
        parts.append(msgspec.msgpack.encode(value, enc_hook=_to_plain))
    starts = list(accumulate(map(len, parts[:-1])))
    (folder / name).write(*parts, _end(name, starts, parts))


def load_summary(folder: Place, name: str) -> Summary | None:
    """Return None if the block file is missing or damaged."""
    try:
        content = memoryview((folder / name).read())
        fields = _END.unpack(end := content[-_END.size :])
    except (FileNotFoundError, struct.error):
        return None
    if _end(name, list(fields[_EXTRAS : _SUMMARY + 1]), [content[: -_END.size]]) != end:
        return None
    summary = content[fields[_SUMMARY] : -_END.size]
    return msgspec.msgpack.decode(summary, type=Summary, dec_hook=_typed)


def is_block_file(file: Place, size: int) -> bool:
    """Tell by its end whether some version of tokenmill wrote it. Earlier ones had fewer parts."""
    try:
        end = file.read(-_END.size) if size >= _END.size else b""
        numbers = _END.unpack(end)[:-1]
    except (FileNotFoundError, struct.error):
        return False
    ends = (numbers[at:] for at in range(len(numbers) - 1))
    return any(
        1 <= version <= FORMAT_VERSION and 0 < starts[-1] < size for version, *starts in ends
    )


def load_originals(folder: Place, name: str) -> dict[int, Original]:
    return msgspec.msgpack.decode(_part(folder / name, _ORIGINALS), type=dict[int, Original])


def gather_extras(files: TokenFiles, blocks: Positions, samples: Positions) -> list[Extras]:
    """Return the extras of sample `samples[i]` of block `blocks[i]`, for each i."""
    return _gather(files, blocks, samples, _EXTRAS, Extras, Extras())


def gather_kept(files: TokenFiles, blocks: Positions, samples: Positions) -> list[list[str]]:
    """Return the kept columns of sample `samples[i]` of block `blocks[i]`, for each i."""
    return _gather(files, blocks, samples, _KEPT, list[str], [])


def _gather(
    files: TokenFiles, blocks: Positions, samples: Positions, part: int, kind: Any, default: Value
) -> list[Value]:
    """Padding gets the default, as do the samples of a block in which this part is empty."""
    gathered, decode = [default] * len(blocks), msgspec.msgpack.Decoder(kind).decode
    for block, name in files.names.items():
        stored = msgspec.msgpack.decode(_part(files.folder / name, part), type=list[msgspec.Raw])
        for at in np.flatnonzero(blocks == block).tolist() if stored else ():
            gathered[at] = decode(stored[samples[at]])
    return gathered


def _part(file: Place, part: int) -> bytes:
    start, stop = _END.unpack(file.read(-_END.size))[part : part + 2]
    return file.read(start, stop)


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
