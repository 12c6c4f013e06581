"""Reads what kind of network a model is, from its config.json."""

from pathlib import Path

from tokenmill._base.model import Architecture
from tokenmill._tokenizer.loading.files import read_config


def read_architecture(folder: Path) -> Architecture:
    config = read_config(folder / "config.json")
    parts = [part for part in (config, config.get("text_config")) if isinstance(part, dict)]
    listed = [part["layer_types"] for part in parts if isinstance(part.get("layer_types"), list)]
    return Architecture(
        model_types=tuple(str(part["model_type"]) for part in parts if "model_type" in part),
        layer_types=tuple(sorted({str(layer) for layers in listed for layer in layers})),
    )
