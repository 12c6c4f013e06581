"""The columns and settings for Megatron."""

import shlex

from tokenmill._output.batch import Batch
from tokenmill._output.trainer import Output, Trainer


def _settings(output: Output) -> list[str]:
    blends = {
        split: " ".join(f"{weight:.6g} {shlex.quote(path)}" for path, weight in weights.items())
        for split, weights in output.weights.items()
    }
    # Megatron requires --split with --data-path, and refuses it with --train-data-path.
    if not output.has_validation:
        return [f"--data-path {blends['train']}", "--split 100,0,0"]
    return [f"--train-data-path {blends['train']}", f"--valid-data-path {blends['validation']}"]


TRAINER = Trainer(
    _settings, {"input_ids": Batch.input_ids}, pad_sides=(), formats=("arrow",), is_indexed=True
)
