"""Reads each file that the options name with Megatron's reader, and draws from their blend."""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.indexed_dataset import IndexedDataset, IndexedDatasetBuilder
from megatron.core.datasets.utils import get_blend_from_list
from torch import tensor

request = json.loads(sys.argv[1])
parser = argparse.ArgumentParser()
parser.add_argument("--split")
for option in ("--data-path", "--train-data-path", "--valid-data-path"):
    parser.add_argument(option, nargs="*")
options = parser.parse_args(request["options"])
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
    tokenizer=SimpleNamespace(vocab_size=request["vocabulary_size"], eod=0, unique_identifiers={}),
    reset_position_ids=False,
    reset_attention_mask=False,
    eod_mask_loss=False,
)
sizes = [1000, 10 if valid else 0, 0]
blended = BlendedMegatronDatasetBuilder(GPTDataset, sizes, lambda: True, config).build()[0]
drawn = Counter(int(blended[n].get("dataset_id", 0)) for n in range(1000))
answer = {
    "train": list(map(read, (whole or train)[0])),
    "validation": list(map(read, valid[0])) if valid else [],
    "shares": [drawn[source] / 1000 for source in sorted(drawn)],
}
Path(sys.argv[2]).write_text(json.dumps(answer))
