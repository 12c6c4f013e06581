"""OLMo-core's shard: one file of ids, one of which tokens are trained, and one of samples' bounds.

The first two are named .npy, but they are bare arrays with no header.
"""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tokenmill._base.layout import Counts
from tokenmill._base.tokens import Tokens, offsets_of

IDS_FILE = re.compile(r"token_ids_part_(\d+)\.npy")


def ids_file(number: int) -> str:
    return f"token_ids_part_{number:04}.npy"


def shard_files(ids_path: str) -> tuple[str, str, str]:
    """The paths of a shard's ids, mask and bounds."""
    folder, _, number = ids_path.removesuffix(".npy").rpartition("token_ids_part_")
    bounds = f"{folder}token_ids_part_{number}.csv.gz"
    return ids_path, f"{folder}labels_mask_part_{number}.npy", bounds


def id_type(vocabulary_size: int) -> str:
    return "uint16" if vocabulary_size <= 1 << 16 else "uint32"


def write_arrays(
    new_file: Callable[[str], AbstractContextManager[BinaryIO]],
    name: str,
    batches: Iterator[Tokens],
    lengths: Counts,
    vocabulary_size: int,
) -> None:
    ids_name, mask_name, bounds_name = shard_files(name)
    with new_file(ids_name) as ids, new_file(mask_name) as mask:
        for batch in batches:
            ids.write(batch.ids.astype(id_type(vocabulary_size)).data)
            mask.write(batch.trained.view(np.uint8).data)
    offsets = offsets_of(lengths).tolist()
    lines = "".join(map("{},{}\n".format, offsets, offsets[1:]))
    with new_file(bounds_name) as bounds:
        # With no date in it, the file is the same in every build.
        bounds.write(gzip.compress(lines.encode(), compresslevel=1, mtime=0))


def read_arrays(path: Path) -> Tokens:
    """Every sample of the shard whose ids are at `path`. The tokens are memory-mapped."""
    _, mask_path, bounds_path = shard_files(str(path))
    trained = np.memmap(mask_path, np.bool_, "r")
    try:
        with gzip.open(bounds_path, "rt") as bounds:
            offsets = np.append(0, np.loadtxt(bounds, np.int64, delimiter=",", usecols=1))
    except (EOFError, zlib.error) as error:
        raise ValueError(f"its bounds are damaged: {error}") from error
    # The mask has one byte for each token, so the two files' sizes give the type of the ids.
    width, left_over = divmod(path.stat().st_size, len(trained))
    if left_over or width not in (2, 4) or offsets[-1] != len(trained):
        raise ValueError("its ids, mask and bounds differ in length")
    return Tokens(np.memmap(path, f"u{width}", "r"), trained, offsets)
