"""Reads each file that the options name with Megatron's reader, and draws from their blend."""

# ruff: noqa: E402
import argparse
import json
import sys
import typing
from collections import Counter
from pathlib import Path

import typing_extensions

# Megatron imports this, which Python 3.11 lacks.
typing.override = typing_extensions.override

from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.indexed_dataset import IndexedDataset, IndexedDatasetBuilder
from megatron.core.datasets.utils import get_blend_from_list
from megatron.core.tokenizers.utils.build_tokenizer import build_tokenizer
from megatron.training.arguments import add_megatron_arguments
from torch import tensor

parser = add_megatron_arguments(argparse.ArgumentParser(allow_abbrev=False))
options = parser.parse_args(json.loads(sys.argv[1]))
options.rank = 0
tokenizer = build_tokenizer(options)
whole, train, valid = map(
    get_blend_from_list, (options.data_path, options.train_data_path, options.valid_data_path)
)


def read(prefix):
    dataset = IndexedDataset(prefix)
    samples = [dataset[n].tolist() for n in range(len(dataset))]
    builder = IndexedDatasetBuilder("own.bin", dtype=dataset.index.dtype)
    for sample in samples:
        builder.add_document(tensor(sample), [len(sample)])
    builder.finalize("own.idx")
    is_same = all(
        Path(f"own{suffix}").read_bytes() == Path(prefix + suffix).read_bytes()
        for suffix in (".bin", ".idx")
    )
    return {"samples": samples, "dtype": dataset.index.dtype.__name__, "same_as_own": is_same}


config = GPTDatasetConfig(
    random_seed=0,
    sequence_length=16,
    blend=whole,
    blend_per_split=train and [train, valid, None],
    split=options.split,
    tokenizer=tokenizer,
    inter_document_masking=options.dataloader_inter_document_masking,
    create_attention_mask=False,
    reset_position_ids=False,
    reset_attention_mask=False,
    eod_mask_loss=False,
)
sizes = [1000, 10 if valid else 0, 0]
blended = BlendedMegatronDatasetBuilder(GPTDataset, sizes, lambda: True, config).build()[0]
drawn = Counter(int(blended[n].get("dataset_id", 0)) for n in range(1000))
rows = [blended[n] for n in range(50)]
answer = {
    "vocabulary_size": tokenizer.vocab_size,
    "rows": [
        [
            piece.tolist()
            for piece in row["tokens"].split(row["cu_seqlens"].unique().diff().tolist())
        ]
        for row in rows
    ],
    "train": list(map(read, (whole or train)[0])),
    "validation": list(map(read, valid[0])) if valid else [],
    "shares": [drawn[source] / 1000 for source in sorted(drawn)],
}
Path(sys.argv[2]).write_text(json.dumps(answer))
