"""Writes the output's tokenizer folder."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from tokenmill._base.model import Model
from tokenmill._tokenizer.loading.chat_templates import DEFAULT_FILE, NAMED_FOLDER, PROCESSOR_FILE
from tokenmill._tokenizer.loading.definition.declared import STANDARD_NAMES
from tokenmill._tokenizer.loading.files import Json


def save_tokenizer(
    model: Model, folder: Path, *, templates: dict[str, str], stop_tokens: Sequence[str]
) -> None:
    """Writes a folder from which AutoTokenizer and `load_model` encode as `model` does."""
    named = model.named_tokens
    config: Json = json.loads(model.carried_settings)
    # This class takes tokenizer.json as it is, in both transformers 4 and 5.
    config["tokenizer_class"] = "PreTrainedTokenizerFast"
    config |= {name: token for name, token in named.items() if name in STANDARD_NAMES}
    if others := {name: token for name, token in named.items() if name not in STANDARD_NAMES}:
        config["extra_special_tokens"] = others

    files = {"tokenizer.json": model.tokenizer_json}
    if templates.get("processor", "") == model.processor_template:
        files[PROCESSOR_FILE] = _json({"chat_template": model.processor_template})
        templates = {name: text for name, text in templates.items() if name != "processor"}
    if all(re.fullmatch(r"[\w-]+", name) for name in templates):
        for name, text in templates.items():
            path = DEFAULT_FILE if name == "default" else f"{NAMED_FOLDER}/{name}.jinja"
            files[path] = text.encode()
    else:
        # A name such as "../x" is not safe as a file's name, so the templates go in the config.
        config["chat_template"] = [{"name": k, "template": v} for k, v in templates.items()]

    generation: Json = {
        f"{name}_id": model.token_id(named[name])
        for name in ("bos_token", "pad_token")
        if name in named
    }
    ids = [id_ for id_ in map(model.token_id, dict.fromkeys(stop_tokens)) if id_ is not None]
    if ids:
        generation["eos_token_id"] = ids
    files["tokenizer_config.json"] = _json(config)
    files["generation_config.json"] = _json(generation)
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def _json(config: Json) -> bytes:
    return (json.dumps(config, indent=2, sort_keys=True, ensure_ascii=False) + "\n").encode()
