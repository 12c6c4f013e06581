"""Reads Mistral's tekken.json: tiktoken ranks, whose ids come after those of the special tokens."""

from pathlib import Path

import msgspec
from msgspec import Struct

from tokenmill._tokenizer.loading.definition.document import special
from tokenmill._tokenizer.loading.definition.framing import set_frame
from tokenmill._tokenizer.loading.files import blaming, read_bytes
from tokenmill._tokenizer.loading.parts import ModelParts
from tokenmill._tokenizer.loading.vocabularies.from_tiktoken import convert_ranks

# Files up to version 7 do not list their special tokens.
_UNLISTED = """<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS]
[/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX]
[SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]"""
_NAMED = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}


class _Config(Struct):
    pattern: str
    default_vocab_size: int
    default_num_special_tokens: int


class _Token(Struct):
    rank: int
    token_bytes: bytes = b""
    token_str: str | None = None


class _File(Struct):
    config: _Config
    vocab: list[_Token]
    special_tokens: list[_Token] | None = None


def read_tekken(path: Path, has_template: bool = False) -> ModelParts:
    with blaming(path):
        file = msgspec.json.decode(read_bytes(path), type=_File)
    count, size = file.config.default_num_special_tokens, file.config.default_vocab_size
    specials = [token.token_str or "" for token in file.special_tokens or ()] or _UNLISTED.split()
    specials += (f"<SPECIAL_{id_}>" for id_ in range(len(specials), min(count, len(file.vocab))))
    ranks = {token.token_bytes: count + token.rank for token in file.vocab[: size - count]}
    document = convert_ranks(ranks, file.config.pattern, specials)
    document.add(map(special, specials))
    set_frame(document, ["<s>"], [])
    parts = ModelParts(
        document, {name: token for name, token in _NAMED.items() if token in specials}
    )
    if has_template:
        return parts
    try:
        from mistral_common.integrations.chat_templates import chat_templates
    except ImportError:
        parts.why_no_template = (
            f"the chat format of {path.name} is in mistral-common, which is missing or too old",
            "pip install 'mistral-common>=1.13', or give --template a Jinja file.",
        )
        return parts
    with blaming(path):
        parts.templates = {"default": chat_templates.convert_tokenizer_to_chat_template(path)}
    return parts
