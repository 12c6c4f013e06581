"""What a block's examples have beside their tokens, on disk until they are written."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from tokenmill._tokens import Numbers
from tokenmill._writers.batch import Extras


def store_extras(work: Path, block: int, extras: Sequence[Extras]) -> list[int]:
    """Returns a hash of each."""
    (work / f"{block}.extras").write_bytes(msgspec.msgpack.encode(extras))
    return [xxh3_64_intdigest(msgspec.msgpack.encode(one)) for one in extras]


def gather_extras(work: Path, blocks: Numbers, examples: Numbers) -> list[Extras]:
    """`examples` count from their block's first. Padding, and a block with no file, have none."""
    gathered = [Extras()] * len(blocks)
    for block in np.unique(blocks).tolist():
        if (path := work / f"{block}.extras").exists():
            stored = msgspec.msgpack.decode(path.read_bytes(), type=list[Extras])
            for at in np.flatnonzero(blocks == block).tolist():
                gathered[at] = stored[examples[at]]
    return gathered
