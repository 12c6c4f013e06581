"""Refuses the settings that do not work with images, and copies the images into the output."""

import io
from collections.abc import Iterable
from copy import copy
from functools import partial

import numpy as np

from tokenmill._base.errors import UsageError
from tokenmill._base.layout import RowPlan
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._config.settings import Limit
from tokenmill._output.store import Checksum, Workplace, checksummed
from tokenmill._output.trainers import TRAINERS
from tokenmill._pipeline.executors import Executor
from tokenmill._pipeline.job import Worker
from tokenmill._pipeline.storage.block_file import gather_extras
from tokenmill._pipeline.storage.encoded import Encoded
from tokenmill._tokenizer.images.processor import has_grid

_IMAGES_PER_TASK = 64


def check_image_settings(recipe: Recipe, encoded: Encoded, worker: Worker) -> None:
    if recipe.tree:
        raise UsageError(
            "the data has images, for which trees are not proved to be exact",
            "Leave out --tree, or use --no-images.",
        )
    if not TRAINERS[recipe.trainer].takes_our_collator:
        raise UsageError(
            f"the data has images, which cannot be written for {recipe.trainer}",
            f"Use --trainer {'trl' if encoded.kind == 'pairs' else 'transformers or trl'}.",
        )
    if recipe.pad or any(settings_of(recipe, Limit, s).overflow == "wrap" for s in recipe.sources):
        raise UsageError(
            "the data has images, which cannot be padded ahead or wrapped over rows",
            "Leave out --pad and --overflow wrap.",
        )
    if any(settings_of(recipe, Limit, s).overflow == "window" for s in recipe.sources):
        raise UsageError(
            "the data has images, so its chats cannot be made into windows",
            "Use --overflow turns or drop.",
        )
    inputs = worker.processor().loaded.model_input_names
    if recipe.pack and (encoded.image_columns != ("images",) or has_grid(inputs)):
        raise UsageError(
            "this model makes its own positions (M-RoPE) or attention mask from a row's images, "
            "and takes the row for one sample, so packed samples would see each other",
            "Leave out --pack.",
        )


def write_images(
    executor: Executor[Worker],
    encoded: Encoded,
    plans: Iterable[RowPlan],
    worker: Worker,
    workplace: Workplace,
    pixels: bool,
) -> None:
    used = np.unique(np.concatenate([row_plan.samples for row_plan in plans]))
    blocks = encoded.blocks_of(used)
    extras = gather_extras(encoded.files_of(blocks), blocks, used - encoded.block_starts[blocks])
    names = sorted({name for own in extras for name in own.images})
    (workplace.folders.unfinished / "images").make()
    parts = (names[at : at + _IMAGES_PER_TASK] for at in range(0, len(names), _IMAGES_PER_TASK))
    for checksums in executor.map(partial(_copy_images, pixels=pixels), parts):
        workplace.checksums.update(checksums)
    processor = copy(worker.processor().loaded)
    # A checkpoint is saved with this processor, so it needs the template that was trained.
    if templates := next((s.templates for s in worker.job.sources if s.templates), None):
        processor.chat_template = templates.get("processor", templates["default"])
    processor.save_pretrained(workplace.small_files / "processor")


def _copy_images(worker: Worker, names: list[str], pixels: bool) -> dict[str, Checksum]:
    checksums: dict[str, Checksum] = {}
    new_file = partial(checksummed, worker.folders.unfinished, sums=checksums)
    for name in names:
        digest = name.partition(".")[0]
        content = (worker.folders.scratch / digest).read()
        with new_file(f"images/{name}") as file:
            file.write(content)
        if pixels:
            np.savez(
                arrays := io.BytesIO(), allow_pickle=False, **worker.processor().pixels(content)
            )
            with new_file(f"images/{digest}.npz") as file:
                file.write(arrays.getbuffer())
    return checksums
