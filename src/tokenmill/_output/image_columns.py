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
    return Cells(
        [[f"images/{n}" for own in row for n in own.images] for row in rows], "list<string>"
    )


def _token_types(name: str, trained_is_type: bool, batch: Batch) -> Column:
    tokens = batch.segments
    # Samples with no image need token types too. For a model like PaliGemma, type 1 marks the
    # answer. For the others it marks image tokens, so all are 0.
    values = (tokens.trained & trained_is_type).astype(np.int8)
    for own, (start, stop) in zip(batch.extras, pairwise(tokens.offsets), strict=True):
        if name in own.token_types:
            values[start:stop] = own.token_types[name]
    return Column(values, tokens.offsets[batch.row_segments])


def image_settings(output: Output) -> list[str]:
    # Not TRL's trainer: on seeing an images column, it would render and tokenize the rows again.
    return [
        "import datasets, tokenmill.torch, transformers",
        f"data = {output.load_call()}",
        f"collator = tokenmill.torch.Collator(folder={output.folder!r})",
        "args.remove_unused_columns = False",
        f"trainer = transformers.Trainer(model, args, collator, {output.dataset_arguments()})",
    ]
