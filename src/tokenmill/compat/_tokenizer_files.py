"""What these modules need from a tokenizer's files, beyond what a `Model` holds."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from tokenmill._model import Model
from tokenmill._models import load_model
from tokenmill._models.class_choice import choose_class, has_custom_code
from tokenmill._models.files import is_present, read_bytes, read_config
from tokenmill._models.location import hub_id, local_path

Source = str | os.PathLike[str]

# The transformers classes that pad on the left unless their files say otherwise.
_PAD_LEFT = {
    f"{name}Tokenizer"
    for name in ("CodeLlama", "Cohere", "CpmAnt", "Gemma", "Llama", "Siglip2", "XLNet")
}


class _Sides(msgspec.Struct):
    padding: dict[str, Any] | None = None
    truncation: dict[str, Any] | None = None


def locate(source: Source) -> Source:
    """A Hub model's downloaded folder. Anything else stays as it is."""
    if path := local_path(source):
        return path
    if named := hub_id(source):
        from tokenmill._models.hub import fetch

        return fetch(*named).path
    return source


def own_sides(located: Source) -> tuple[str, str]:
    """The sides on which `AutoTokenizer` would pad and truncate."""
    path = Path(located)
    folder = path.is_dir()
    config = read_config(path / "tokenizer_config.json") if folder else {}
    file = path / "tokenizer.json" if folder else path
    content = read_bytes(file) if file.name == "tokenizer.json" and is_present(file) else b"{}"
    saved = msgspec.json.decode(content, type=_Sides)
    kind = choose_class(config, read_config(path / "config.json") if folder else {}, content)
    usual = "left" if kind in _PAD_LEFT else "right"
    padding = config.get("padding_side") or (saved.padding or {}).get("direction", usual)
    truncation = config.get("truncation_side") or (saved.truncation or {}).get("direction", "right")
    return padding.lower(), truncation.lower()


def load_without_its_code(located: Source) -> Model:
    """Where a tokenizer's own code wraps a SentencePiece file, that file is read in its place."""
    folder = Path(located)
    config = read_config(folder / "tokenizer_config.json") if folder.is_dir() else {}
    if not has_custom_code(config) or not is_present(folder / "tokenizer.model"):
        return load_model(located)
    plain = {key: config[key] for key in config.keys() - {"auto_map", "tokenizer_class"}}
    with TemporaryDirectory(prefix="tokenmill-") as copy:
        for name in ("tokenizer.model", "special_tokens_map.json", "added_tokens.json"):
            if is_present(folder / name):
                shutil.copyfile(folder / name, Path(copy, name))
        # `legacy` is SentencePiece's own way with a leading space.
        Path(copy, "tokenizer_config.json").write_text(json.dumps({"legacy": True} | plain))
        return replace(load_model(copy), name=str(folder))


def id_of(model: Model, token: str) -> int | None:
    """Unlike `Model.token_id`, this also looks among the ordinary tokens."""
    if (added := model.token_id(token)) is not None:
        return added
    from tokenmill._encoders.definition import Definition

    vocabulary = Definition(model.tokenizer_json).model_setting("vocab")
    if isinstance(vocabulary, dict):
        return vocabulary.get(token)
    return next((id_ for id_, (piece, _) in enumerate(vocabulary) if piece == token), None)
