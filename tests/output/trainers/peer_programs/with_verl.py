"""Gives the options to verl's config, and the rows to its dataset factory, collator and loss."""

import json
import sys
from pathlib import Path

import torch
from hydra import compose, initialize_config_module
from tensordict import TensorDict
from verl.trainer.sft_trainer import create_sft_dataset
from verl.utils import hf_tokenizer
from verl.utils.dataset.dataset_utils import SFTTensorCollator
from verl.utils.tensordict_utils import assign_non_tensor
from verl.workers.utils.losses import sft_loss


def sequences(files, config, tokenizer):
    dataset = create_sft_dataset(files, config, tokenizer, None, config.train_max_samples)
    collator = SFTTensorCollator(config.pad_mode)
    [batch] = torch.utils.data.DataLoader(dataset, len(dataset), collate_fn=collator, num_workers=1)
    data = TensorDict(batch, batch_size=len(dataset))
    assign_non_tensor(data, pad_mode=config.pad_mode, dp_size=1, batch_num_tokens=1)
    # The model scores each next token, and the loss's gradient shows which of those scores count.
    ids, offsets = batch["input_ids"].values(), batch["input_ids"].offsets()
    scores = torch.zeros(len(ids), requires_grad=True)
    log_probs = torch.nested.nested_tensor_from_jagged(scores, offsets)
    sft_loss(None, {"log_probs": log_probs}, data)[0].backward()
    targets = ids.roll(-1).masked_fill(scores.grad == 0, -100).split(offsets.diff().tolist())
    return [
        {"inputs": inputs.tolist(), "targets": own.tolist(), "positions": positions.tolist()}
        for inputs, own, positions in zip(
            batch["input_ids"].unbind(), targets, batch["position_ids"].unbind(), strict=True
        )
    ]


answer = {}
for name, request in json.loads(sys.argv[1]).items():
    Path("rows.py").write_text(request["rows.py"])
    with initialize_config_module("verl.trainer.config", version_base=None):
        config = compose("sft_trainer_engine", request["options"])
    tokenizer = hf_tokenizer(config.model.tokenizer_path)
    files = {"train": config.data.train_files, "validation": config.data.val_files}
    answer[name] = {
        split: given and sequences(given, config.data, tokenizer) for split, given in files.items()
    }
Path(sys.argv[2]).write_text(json.dumps(answer))
