"""The columns that rows gain in a build with images."""

from functools import partial
from itertools import pairwise

import numpy as np

from tokenmill._output.batch import Cells, Column, OutputRows
from tokenmill._output.trainer import Columns, Output


def image_columns(names: tuple[str, ...], trained_is_type: bool) -> Columns:
    types = {name: partial(_token_types, name, trained_is_type) for name in names[1:]}
    return {"images": _paths, **types} if names else {}


def _paths(batch: OutputRows) -> Cells:
    rows = (batch.extras[a:b] for a, b in pairwise(batch.row_segments))
    return Cells(
        [[f"images/{n}" for own in row for n in own.images] for row in rows], "list<string>"
    )


def _token_types(name: str, trained_is_type: bool, batch: OutputRows) -> Column:
    tokens = batch.segments
    # Samples with no image need token types too. For a model like PaliGemma, type 1 marks the
    # answer. For the others it marks image tokens, so all are 0.
    values = (tokens.trained & trained_is_type).astype(np.int8)
    for own, (start, stop) in zip(batch.extras, pairwise(tokens.offsets), strict=True):
        if name in own.token_types:
            values[start:stop] = own.token_types[name]
    return Column(values, tokens.offsets[batch.row_segments])


def image_settings(output: Output) -> list[str]:
    is_pairs = output.kind == "pairs"
    # TRL's own collators would tokenize the rows again if they saw an images column.
    for_chats = [
        f"collator = {output.collator_call(f'folder={output.folder!r}')}",
        "args.remove_unused_columns = False",
        "trainer = transformers.Trainer(model, args, collator,",
    ]
    for_pairs = [
        f"collator = tokenmill.torch.PairCollator(folder={output.folder!r})",
        "args = trl.DPOConfig(max_length=None, remove_unused_columns=False)",
        "trainer = trl.DPOTrainer(model, args=args, data_collator=collator,",
    ]
    return [
        f"import datasets, tokenmill.torch, transformers{', trl' if is_pairs else ''}",
        f"data = {output.load_call()}",
        *_processor_lines(output),
        *(for_pairs if is_pairs else for_chats),
        f"    processing_class=processor, {output.dataset_arguments()})",
    ]


def _processor_lines(output: Output) -> list[str]:
    """Python that sets `processor`, which the trainer saves with each checkpoint."""
    lines, folder = output.tokenizer_lines(), repr(output.path("processor"))
    if output.is_in_store:
        # The tokenizer's lines have opened the store.
        lines.append(f"store.get({folder} + '/', local := tempfile.mkdtemp(), recursive=True)")
        folder = "local"
    return [
        *lines,
        f"processor = transformers.AutoProcessor.from_pretrained({folder})",
        "processor.tokenizer = tokenizer",
    ]
