"""Takes one step of plain SGD by a build's printed lines. Under torchrun, each rank runs this."""

import json
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import peft
import torch
import transformers
import trl
from output.trainers.tiny_llama import tiny_llama


def new_model(lora):
    (model := tiny_llama()).resize_token_embeddings(2048, mean_resizing=False)
    config = peft.LoraConfig(
        target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM"
    )
    return peft.get_peft_model(model, config) if lora else model


def weights_of(model):
    return torch.cat([w.detach().flatten() for w in model.parameters() if w.requires_grad])


def step(lines, folder, lora, **arguments):
    """Return the loss, the gradient and the trainer."""
    arguments |= {"output_dir": folder, "use_cpu": True, "bf16": False, "max_steps": 1}
    arguments |= {"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0.0}
    arguments |= {"report_to": "none", "save_strategy": "no", "disable_tqdm": True}
    names = {
        "model": (model := new_model(lora)),
        "args": transformers.TrainingArguments(**arguments),
    }
    before = weights_of(model)
    with mock.patch.object(trl, "SFTConfig", partial(trl.SFTConfig, **arguments)):
        exec(lines, names)
    loss = names["trainer"].train().training_loss
    return loss, before - weights_of(model), names["trainer"]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    loss, gradient, trainer = step(folder=folder, **json.loads((folder / "step.json").read_text()))
    torch.save((loss, gradient), folder / f"rank-{trainer.args.process_index}.pt")
