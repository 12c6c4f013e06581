"""Runs each build's lines, and gives the batches of OLMo-core's packed dataset and collator."""

import json
import sys
from pathlib import Path

import torch
from olmo_core.data import DataCollator
from olmo_core.data.utils import get_labels


def sequences(config, work_dir):
    config.work_dir = work_dir
    dataset = config.build()
    dataset.prepare()
    batch = DataCollator(config.tokenizer.pad_token_id)([dataset[n] for n in range(len(dataset))])
    # Attention stays within each of doc_lens.
    return [
        {"inputs": inputs.tolist(), "targets": targets.tolist()}
        for ids, labels, lengths in zip(
            batch["input_ids"], get_labels(batch), batch["doc_lens"].tolist(), strict=True
        )
        for inputs, targets in zip(
            torch.split(ids, lengths), torch.split(labels, lengths), strict=True
        )
    ]


if __name__ == "__main__":
    answer = {}
    for name, lines in json.loads(sys.argv[1]).items():
        exec(lines, names := {})
        answer[name] = {
            split: sequences(names[f"{split}_dataset"], f"work-{name}")
            for split in ("train", "validation")
            if f"{split}_dataset" in names
        }
    Path(sys.argv[2]).write_text(json.dumps(answer))
