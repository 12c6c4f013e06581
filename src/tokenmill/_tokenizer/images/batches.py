"""Makes a training batch's `pixel_values` and related arrays from an output's images."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.images.processor import Processor

_processor = lru_cache(maxsize=4)(Processor)


def pixels_of(fetch: Callable[[str], Path], images: Sequence[str]) -> dict[str, np.ndarray]:
    """`fetch` gives the local path of a file or folder of the output."""
    made = {image: _of_one(fetch, image) for image in set(images)}
    return {key: _joined([made[image][key] for image in images]) for key in made[images[0]]}


def _of_one(fetch: Callable[[str], Path], image: str) -> dict[str, np.ndarray]:
    try:
        if (pixels := fetch(f"{image.rpartition('.')[0]}.npz")).exists():
            with np.load(pixels) as stored:
                return dict(stored)
        content = fetch(image).read_bytes()
    except (OSError, ValueError) as error:
        raise TokenmillError(
            f"{image} cannot be read: {error}", "Name the output folder, or copy it again."
        ) from None
    return _processor(str(fetch("processor"))).pixels(content)


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    """Images with fewer tiles are padded with zeros, as processors pad them."""
    most = np.max([array.shape for array in arrays], axis=0)
    room = [[(0, 0), *((0, n) for n in (most - array.shape)[1:])] for array in arrays]
    return np.concatenate([np.pad(a, r) for a, r in zip(arrays, room, strict=True)])
