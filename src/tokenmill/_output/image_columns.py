"""The columns that rows gain in a build with images."""

from functools import partial
from itertools import pairwise

import numpy as np

from tokenmill._output.batch import Batch, Cells, Column
from tokenmill._output.trainer import Columns, Output


def image_columns(names: tuple[str, ...], trained_is_type: bool) -> Columns:
    types = {name: partial(_token_types, name, trained_is_type) for name in names[1:]}
    return {"images": _paths, **types} if names else {}


def _paths(batch: Batch) -> Cells:
    rows = (batch.extras[a:b] for a, b in pairwise(batch.row_segments))
    return Cells([[f"images/{n}" for own in row for n in own.images] for row in rows], "texts")


def _token_types(name: str, trained_is_type: bool, batch: Batch) -> Column:
    tokens = batch.segments
    # In a row with no image, the answer is a prefix model's suffix. To others, all is text.
    values = (tokens.trained & trained_is_type).astype(np.int8)
    for own, (start, stop) in zip(batch.extras, pairwise(tokens.offsets), strict=True):
        if name in own.token_types:
            values[start:stop] = own.token_types[name]
    return Column(values, tokens.offsets[batch.row_segments])


def image_settings(output: Output) -> list[str]:
    # TRL's trainer would take the images column as a sign to render and tokenize again.
    return [
        "import datasets, tokenmill.torch, transformers",
        f"data = {output.load_call()}",
        f"collator = tokenmill.torch.Collator(folder={output.folder!r})",
        "args.remove_unused_columns = False",
        f"trainer = transformers.Trainer(model, args, collator, {output.dataset_arguments()})",
    ]
