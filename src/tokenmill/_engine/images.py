"""What a build with images must not do, and the images' place in the output."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tokenmill._engine.collect import Encoded
from tokenmill._engine.extras import gather_extras
from tokenmill._engine.job import Worker
from tokenmill._errors import UsageError
from tokenmill._layout import Layout
from tokenmill._recipe import Recipe
from tokenmill._settings import Limit
from tokenmill._writers.trainers import TRAINERS


def check_image_settings(recipe: Recipe, encoded: Encoded, worker: Worker) -> None:
    if not TRAINERS[recipe.trainer].takes_our_collator:
        raise UsageError(
            f"the data has images, which cannot be written for {recipe.trainer}",
            "Use --trainer transformers or trl.",
        )
    if recipe.pad or any(recipe._group(Limit, s).overflow == "wrap" for s in recipe.sources):
        raise UsageError(
            "the data has images, which cannot be padded ahead or wrapped over rows",
            "Leave out --pad and --overflow wrap.",
        )
    inputs = worker.processor().loaded.model_input_names
    if recipe.pack and (encoded.image_columns != ("images",) or any("grid" in n for n in inputs)):
        raise UsageError(
            "this model makes its own positions or attention mask from a row's images, "
            "so packed samples would see each other",
            "Leave out --pack.",
        )


def write_images(
    encoded: Encoded, layouts: Iterable[Layout], worker: Worker, folder: Path, pixels: bool
) -> None:
    used = np.unique(np.concatenate([layout.examples for layout in layouts]))
    blocks = encoded.blocks_of(used)
    extras = gather_extras(worker.job.work, blocks, used - encoded.block_starts[blocks])
    (folder / "images").mkdir()
    for name in {name for own in extras for name in own.images}:
        path = folder / "images" / name
        shutil.move(worker.job.work / "images" / name, path)
        if pixels:
            np.savez(
                path.with_suffix(".npz"), allow_pickle=False, **worker.processor().pixels(path)
            )
    worker.processor().loaded.save_pretrained(folder / "processor")
