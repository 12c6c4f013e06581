"""Gives each config to Axolotl's tokenizer and dataset loaders, and the rows to its collator."""

import json
import os
import sys
from pathlib import Path

# It reports its use unless it is told not to.
os.environ["AXOLOTL_DO_NOT_TRACK"] = "1"


def sequences(dataset, tokenizer):
    from axolotl.utils.collators import DataCollatorForSeq2Seq

    batch = DataCollatorForSeq2Seq(tokenizer, return_tensors="pt")(list(dataset))
    return [
        {"inputs": ids[mask == 1].tolist(), "targets": labels[mask == 1][1:].tolist()}
        for ids, labels, mask in zip(
            batch["input_ids"], batch["labels"], batch["attention_mask"], strict=True
        )
    ]


def read(given):
    # Imported here, since each process that `datasets` starts imports this file again.
    from axolotl.loaders.tokenizer import load_tokenizer
    from axolotl.utils.config import normalize_config, validate_config
    from axolotl.utils.data.sft import prepare_datasets
    from axolotl.utils.dict import DictDefault

    config = validate_config(DictDefault(given))
    normalize_config(config)
    tokenizer = load_tokenizer(config)
    train, validation, *_ = prepare_datasets(config, tokenizer)
    return {
        "train": sequences(train, tokenizer),
        "validation": validation and sequences(validation, tokenizer),
        "vocabulary_size": len(tokenizer),
    }


if __name__ == "__main__":
    answer = {name: read(given) for name, given in json.loads(sys.argv[1]).items()}
    Path(sys.argv[2]).write_text(json.dumps(answer))
