"""Gives each config to Axolotl's tokenizer and dataset loaders, and the rows to its collator."""

import json
import os
import sys
from pathlib import Path

# It reports its use unless it is told not to.
os.environ["AXOLOTL_DO_NOT_TRACK"] = "1"

from axolotl.loaders.tokenizer import load_tokenizer
from axolotl.utils.collators import DataCollatorForSeq2Seq
from axolotl.utils.config import normalize_config, validate_config
from axolotl.utils.data.sft import prepare_datasets
from axolotl.utils.dict import DictDefault


def sequences(dataset, tokenizer):
    batch = DataCollatorForSeq2Seq(tokenizer, return_tensors="pt")(list(dataset))
    return [
        {"inputs": ids[mask == 1].tolist(), "targets": labels[mask == 1][1:].tolist()}
        for ids, labels, mask in zip(
            batch["input_ids"], batch["labels"], batch["attention_mask"], strict=True
        )
    ]


answer = {}
for name, given in json.loads(sys.argv[1]).items():
    config = validate_config(DictDefault(given))
    normalize_config(config)
    tokenizer = load_tokenizer(config)
    train, validation, *_ = prepare_datasets(config, tokenizer)
    answer[name] = {
        "train": sequences(train, tokenizer),
        "validation": validation and sequences(validation, tokenizer),
        "vocabulary_size": len(tokenizer),
    }
Path(sys.argv[2]).write_text(json.dumps(answer))
