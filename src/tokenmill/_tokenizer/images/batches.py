"""Makes a training batch's `pixel_values` and related arrays from an output's images."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.images.processor import Processor

_processor = lru_cache(maxsize=4)(Processor)


def pixels_of(folder: Path, images: Sequence[str]) -> dict[str, np.ndarray]:
    each = [_of_one(folder, folder / image) for image in images]
    return {key: _joined([one[key] for one in each]) for key in each[0]}


def _of_one(folder: Path, image: Path) -> dict[str, np.ndarray]:
    try:
        if image.with_suffix(".npz").exists():
            with np.load(image.with_suffix(".npz")) as stored:
                return dict(stored)
        content = image.read_bytes()
    except (OSError, ValueError) as error:
        raise TokenmillError(
            f"{image} cannot be read: {error}", "Name the output folder, or copy it again."
        ) from None
    return _processor(str(folder / "processor")).pixels(content)


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    """Images with fewer tiles are padded with zeros, as processors pad them."""
    most = np.max([array.shape for array in arrays], axis=0)
    room = [[(0, 0), *((0, n) for n in (most - array.shape)[1:])] for array in arrays]
    return np.concatenate([np.pad(a, r) for a, r in zip(arrays, room, strict=True)])
