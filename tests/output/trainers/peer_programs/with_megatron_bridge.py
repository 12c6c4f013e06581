"""Runs each build's lines, and gives the batches of Megatron-Bridge's dataset and its collator."""

import json
import sys
import typing
from importlib.util import find_spec, module_from_spec
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import typing_extensions

# Megatron imports this, which Python 3.11 lacks.
typing.override = typing_extensions.override

# These packages import every model, which needs a GPU's libraries. Only their modules are used.
for package in ("bridge", "bridge.data", "bridge.data.builders"):
    sys.modules[f"megatron.{package}"] = module_from_spec(find_spec(f"megatron.{package}"))

from megatron.bridge.data.builders.gpt_sft import GPTSFTDatasetBuilder  # noqa: E402
from megatron.bridge.training.tokenizers.tokenizer import build_tokenizer  # noqa: E402


def sequences(dataset):
    for number in range(len(dataset)):
        batch = dataset.collate_fn([dataset[number]])
        targets = batch["labels"].masked_fill(batch["loss_mask"] == 0, -100)
        bounds = batch.get("cu_seqlens_q_padded", batch["cu_seqlens_q"])[0].tolist()
        attended = batch["cu_seqlens_q"][0].diff().tolist()
        for (start, stop), length in zip(pairwise(bounds), attended, strict=True):
            yield {
                "inputs": batch["tokens"][0, start:stop].tolist(),
                "targets": targets[0, start:stop].tolist(),
                "positions": batch["position_ids"][0, start:stop].tolist(),
                "attended": length,
            }


answer = {}
for name, lines in json.loads(sys.argv[1]).items():
    config = SimpleNamespace(model=SimpleNamespace(), train=SimpleNamespace())
    exec(lines, {"config": config})
    config.dataset.finalize()
    train, validation, _ = GPTSFTDatasetBuilder(
        config.dataset, build_tokenizer(config.tokenizer)
    ).build()
    answer[name] = {
        "train": list(sequences(train)),
        "validation": validation and list(sequences(validation)),
    }
Path(sys.argv[2]).write_text(json.dumps(answer))
