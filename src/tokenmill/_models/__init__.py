"""From a model's files to a `Model`, and back."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from tokenmill._errors import TokenmillError
from tokenmill._model import AddedToken, Model

__all__ = ["load_model", "save_tokenizer"]


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def load_model(
    source: object,
    *,
    add_token: Sequence[str] = (),
    eos_token: str | None = None,
    trust_remote_code: bool = False,
) -> Model:
    folder = Path(str(source)).absolute()
    if not (folder / "tokenizer.json").is_file():
        raise TokenmillError(f"{source} has no tokenizer.json")
    parts: dict[str, Any] = msgspec.json.decode(
        (folder / "tokenizer.json").read_bytes(), type=dict[str, msgspec.Raw]
    )
    config = _read(folder / "tokenizer_config.json")
    added = [AddedToken(**token) for token in msgspec.json.decode(parts["added_tokens"])]
    named = {k: v for k, v in config.items() if k.endswith("_token") and isinstance(v, str)}
    size = max(token.id for token in added) + 1
    if size < 30000:
        size = len(msgspec.json.decode(parts["model"])["vocab"])
    new = [text for text in add_token if text not in {token.content for token in added}]
    added += [AddedToken(size + i, text, True) for i, text in enumerate(new)]
    parts["added_tokens"] = [token._asdict() for token in added]
    if eos_token:
        named["eos_token"] = eos_token
    templates = {"default": config["chat_template"]} if "chat_template" in config else {}
    if (folder / "chat_template.jinja").exists():
        templates = {"default": (folder / "chat_template.jinja").read_text("utf-8")}
    stop_ids = _read(folder / "generation_config.json").get("eos_token_id", [])
    stops = [named["eos_token"], *(token.content for token in added if token.id in stop_ids)]
    has_bos = b"SpecialToken" in bytes(parts["post_processor"])
    return Model(
        name=str(folder),
        tokenizer_json=msgspec.json.encode(parts),
        added_tokens=tuple(added),
        named_tokens=named,
        templates=templates,
        stop_tokens=tuple(dict.fromkeys(stops)),
        prefix_ids=tuple(t.id for t in added if has_bos and t.content == named["bos_token"]),
        suffix_ids=(),
        vocabulary_size=size + len(new),
        new_tokens=tuple(new),
    )


def save_tokenizer(
    model: Model,
    folder: Path,
    *,
    templates: dict[str, str],
    stop_tokens: Sequence[str],
    pad_token: str | None = None,
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_bytes(model.tokenizer_json)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", **model.named_tokens}
    if pad_token:
        config["pad_token"] = pad_token
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    if "default" in templates:
        (folder / "chat_template.jinja").write_text(templates["default"], "utf-8")
    ids = [id_ for token in stop_tokens if (id_ := model.token_id(token)) is not None]
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ids}))
