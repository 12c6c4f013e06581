"""What these modules need from a tokenizer's files, beyond what a `Model` holds."""

import os
from pathlib import Path
from typing import Any

import msgspec

from tokenmill._base.model import Model
from tokenmill._tokenizer.encoding.definition import vocabulary_of
from tokenmill._tokenizer.loading.definition.class_choice import choose_class
from tokenmill._tokenizer.loading.files import is_present, read_bytes, read_config
from tokenmill._tokenizer.loading.location import hub_id, local_path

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
        from tokenmill._tokenizer.loading.hub import fetch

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


def id_of(model: Model, token: str) -> int | None:
    """Unlike `Model.token_id`, this also looks among the ordinary tokens."""
    if (added := model.token_id(token)) is not None:
        return added
    vocabulary = vocabulary_of(model.tokenizer_json)
    if isinstance(vocabulary, dict):
        return vocabulary.get(token)
    return next((id_ for id_, (piece, _) in enumerate(vocabulary) if piece == token), None)
