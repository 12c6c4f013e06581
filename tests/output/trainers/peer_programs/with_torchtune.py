"""Loads and collates rows as torchtune's recipes do, and gives a tiny model's loss on each."""

import json
import sys
from pathlib import Path

import torch
from omegaconf import OmegaConf
from torchtune import config
from torchtune.data import padded_collate_packed, padded_collate_sft
from torchtune.models.llama2 import llama2

request = json.loads(sys.argv[1])
torch.manual_seed(0)
model = llama2(416, num_layers=2, num_heads=4, num_kv_heads=4, embed_dim=48, max_seq_len=96)


def row_losses(batch):
    labels = batch.pop("labels")
    logits = model(**batch)[:, :-1].transpose(1, 2)
    return (
        torch.nn.functional.cross_entropy(logits, labels[:, 1:], reduction="none").sum(1).tolist()
    )


described = OmegaConf.create(request["config"]).dataset
rows = config.instantiate(described, "a tokenizer")
collate = padded_collate_packed if described.packed else padded_collate_sft
[batch] = torch.utils.data.DataLoader(rows, batch_size=len(rows), collate_fn=collate)
alone = [
    {"tokens": torch.tensor([sample["input_ids"]]), "labels": torch.tensor([sample["labels"]])}
    for sample in request["samples"]
]
answer = {"rows": row_losses(batch), "alone": [row_losses(sample)[0] for sample in alone]}
Path(sys.argv[2]).write_text(json.dumps(answer))
