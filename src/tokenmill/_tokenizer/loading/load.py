"""`load_model`: finds and reads the model, then applies `--add-token` and `--eos-token`."""

import json
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._base.model import Model, architecture_of
from tokenmill._tokenizer.loading.definition.document import special
from tokenmill._tokenizer.loading.definition.framing import frame_ids
from tokenmill._tokenizer.loading.files import blaming, read_config
from tokenmill._tokenizer.loading.from_file import ASSUMED_EOS, read_tokenizer_file
from tokenmill._tokenizer.loading.from_folder import read_folder
from tokenmill._tokenizer.loading.from_transformers import is_tokenizer, read_loaded
from tokenmill._tokenizer.loading.location import Location, hub_id, local_path, not_found
from tokenmill._tokenizer.loading.parts import ModelParts, concern
from tokenmill._tokenizer.loading.stop_tokens import read_stop_ids, resolve_stop_tokens

# The keys of tokenizer_config.json that trainers and servers need in the output's tokenizer.
_CARRIED_SETTINGS = (
    "chat_control_tokens",
    "clean_up_tokenization_spaces",
    "model_input_names",
    "model_max_length",
    "padding_side",
    "processor_class",
    "response_template",
    "sanitize_control_tokens",
    "truncation_side",
)


def load_model(
    source: object,
    *,
    add_token: Sequence[str] = (),
    eos_token: str | None = None,
    trust_remote_code: bool = False,
) -> Model:
    """Reads a Hub id (name@revision too), a folder, a tokenizer file or a loaded tokenizer."""
    name, parts = _read(source, trust_remote_code)
    if parts.tokenizer_config.get("split_special_tokens"):
        raise TokenmillError(
            f"{name} sets split_special_tokens, so its own special tokens would encode as text",
            "Set it to false. To keep special tokens in the data as text, use "
            "--control-text escape.",
        )
    document = parts.document
    if document.pipeline.options.get("dropout"):
        document.pipeline.options["dropout"] = None
        message = "its BPE dropout is turned off, so that a text always gets the same ids."
        parts.concerns.append(concern("dropout_ignored", message))

    with blaming(Path(name)):
        new_tokens = _add_tokens(parts, add_token)
        if eos_token is not None:
            _set_eos(parts, eos_token)
        prefix_ids, suffix_ids = frame_ids(document.post_processor)
    stop_tokens, stop_concerns = resolve_stop_tokens(parts)
    config = parts.tokenizer_config
    with blaming(Path(name, "tokenizer_config.json")):
        listed = config.get("chat_control_tokens")
        control_tokens = None if listed is None else msgspec.convert(listed, tuple[str, ...])
    return Model(
        name=name,
        tokenizer_json=document.to_json(),
        added_tokens=tuple(sorted(document.added.values())),
        named_tokens=parts.named_tokens,
        templates={} if parts.why_no_template else parts.templates,
        stop_tokens=stop_tokens,
        prefix_ids=prefix_ids,
        suffix_ids=suffix_ids,
        vocabulary_size=document.size,
        new_tokens=new_tokens,
        concerns=(*parts.concerns, *stop_concerns),
        carried_settings=json.dumps({k: config[k] for k in _CARRIED_SETTINGS if k in config}),
        processor_template=parts.processor_template,
        sanitize_control_tokens=bool(config.get("sanitize_control_tokens")),
        chat_control_tokens=control_tokens,
        architecture=parts.architecture,
        why_no_template=parts.why_no_template,
        configured_stop_ids=tuple(parts.stop_ids),
    )


def _read(source: object, trust_remote_code: bool) -> tuple[str, ModelParts]:
    if is_tokenizer(source):
        return _read_tokenizer_object(source)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"the model cannot be a {type(source).__name__}",
            "Give a Hub id, a folder, a tokenizer file or a transformers tokenizer.",
        )
    if path := local_path(source):
        if not path.is_dir():
            return str(path), read_tokenizer_file(path)
        location = Location(path)
    elif named := hub_id(source):
        from tokenmill._tokenizer.loading.hub import fetch

        location = fetch(*named)
    else:
        raise not_found(source)
    try:
        parts = read_folder(location, trust_remote_code=trust_remote_code)
    except PermissionError as error:
        raise TokenmillError(
            f"cannot read {location.path}: {error.strerror}", "Check the folder's permissions."
        ) from error
    parts.concerns += location.concerns
    return location.name, parts


def _read_tokenizer_object(tokenizer: Any) -> tuple[str, ModelParts]:
    """A tokenizer lacks the model's config, so that is read from where it was loaded."""
    origin = str(getattr(tokenizer, "name_or_path", ""))
    path = local_path(origin)
    folder = path if path and path.is_dir() else None
    parts = read_loaded(tokenizer, folder)
    if folder:
        parts.stop_ids = read_stop_ids(folder)
        parts.architecture = architecture_of(read_config(folder / "config.json"))
    elif not path and (named := hub_id(origin)):
        from tokenmill._tokenizer.loading.hub import STOP_FILES, fetch

        try:
            location = fetch(*named, only=STOP_FILES)
            parts.stop_ids = read_stop_ids(location.path)
            parts.architecture = architecture_of(read_config(location.path / "config.json"))
            parts.concerns += location.concerns
        except TokenmillError:
            message = (
                f"no generation config could be read for {origin}, so stop tokens may be missing. "
                "Give the model's folder or Hub id in place of the tokenizer."
            )
            parts.concerns.append(concern("model_partly_cached", message))
    return str(path or origin or type(tokenizer).__name__), parts


def _add_tokens(parts: ModelParts, tokens: Sequence[str]) -> tuple[str, ...]:
    for token in tokens:
        if not token or token != token.encode(errors="replace").decode():
            raise UsageError(f"--add-token needs some valid text, not {token!r}")
    new = tuple(token for token in dict.fromkeys(tokens) if parts.document.id_of(token) is None)
    parts.document.add(map(special, tokens))
    return new


def _set_eos(parts: ModelParts, content: str) -> None:
    document = parts.document
    if not content or document.id_of(content) is None:
        raise TokenmillError(
            f"--eos-token {content!r} is not a token of this vocabulary",
            f"Check the spelling, or add it as a new token: --add-token {shlex.quote(content)}"
            if content
            else "Give a token's text, or leave out --eos-token.",
        )
    document.add([document.added.get(content, special(content))._replace(special=True)])
    parts.named_tokens["eos_token"] = content
    parts.concerns = [found for found in parts.concerns if found.code != ASSUMED_EOS]
