"""The tokens that a model's files say end generation."""

from pathlib import Path

import msgspec

from tokenmill._base.concerns import Concern
from tokenmill._tokenizer.loading.draft import Draft, concern
from tokenmill._tokenizer.loading.files import blaming, read_config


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


def resolve_stop_tokens(draft: Draft) -> tuple[tuple[str, ...], list[Concern]]:
    """An ordinary token is left out: making it an added one would change how text encodes."""
    added = {token.id: token.content for token in draft.document.added.values()}
    tokens = [draft.named_tokens.get("eos_token"), *map(added.get, draft.stop_ids)]
    concerns = [
        concern(
            "stop_token_ignored",
            f"its eos_token_id {id_} is not a special token of this tokenizer, so it is not used "
            "as a stop token. To make it one, give its text to --add-token.",
        )
        for id_ in dict.fromkeys(draft.stop_ids)
        if id_ >= 0 and id_ not in added
    ]
    return tuple(dict.fromkeys(filter(None, tokens))), concerns
