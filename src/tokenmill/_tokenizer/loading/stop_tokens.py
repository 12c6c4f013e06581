"""Finds the tokens that end generation, according to a model's config files."""

from pathlib import Path

import msgspec

from tokenmill._base.concerns import Concern
from tokenmill._tokenizer.loading.files import blaming, read_config
from tokenmill._tokenizer.loading.parts import ModelParts, concern


def read_stop_ids(folder: Path) -> list[int]:
    for path in (folder / "generation_config.json", folder / "config.json"):
        config = read_config(path)
        ids = config.get("eos_token_id")
        if ids is None and isinstance(text_config := config.get("text_config"), dict):
            ids = text_config.get("eos_token_id")
        if ids is not None:
            with blaming(path):
                return msgspec.convert(ids if isinstance(ids, list) else [ids], list[int])
    return []


def resolve_stop_tokens(parts: ModelParts) -> tuple[tuple[str, ...], list[Concern]]:
    """The text of each stop token, and a warning for each stop id that is not an added token.

    Such an id is left out, since making it an added token would change how text is encoded.
    """
    added = {token.id: token.content for token in parts.document.added.values()}
    tokens = [parts.named_tokens.get("eos_token"), *map(added.get, parts.stop_ids)]
    concerns = [
        concern(
            "stop_token_ignored",
            f"its eos_token_id {id_} is not a special token of this tokenizer, so it is not used "
            "as a stop token. To make it one, give its text to --add-token.",
        )
        for id_ in dict.fromkeys(parts.stop_ids)
        if id_ >= 0 and id_ not in added
    ]
    return tuple(dict.fromkeys(filter(None, tokens))), concerns
