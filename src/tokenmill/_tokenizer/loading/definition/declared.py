"""Reads the tokens that a folder's config files declare, and adds them as transformers does."""

from pathlib import Path

import msgspec
from msgspec import Struct

from tokenmill._base.model import AddedToken
from tokenmill._tokenizer.loading.definition.classes import TokenizerClass
from tokenmill._tokenizer.loading.definition.document import UNASSIGNED, Document, special
from tokenmill._tokenizer.loading.files import Json, blaming, read_config

# Tokens that the vocabulary lacks get their ids in this order.
STANDARD_NAMES = tuple(f"{n}_token" for n in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))


class Declared(Struct):
    """The tokens in tokenizer_config.json, special_tokens_map.json and added_tokens.json."""

    # These are keyed by name, such as "eos_token". None means that a file says null, which
    # overrules the default.
    named: dict[str, AddedToken | None] = {}
    # Special tokens without a name, from "extra_special_tokens".
    extra: list[AddedToken] | None = None
    # Used only if `extra` is None: from "additional_special_tokens", or the tokenizer class.
    fallback_extra: list[AddedToken] | None = None
    # These are the tokens that a file gives an id to.
    by_id: dict[int, AddedToken] = {}

    def default_to(self, tokens: dict[str, str]) -> None:
        for name, content in tokens.items():
            self.named.setdefault(name, special(content))

    def named_tokens(self) -> dict[str, AddedToken]:
        names = dict.fromkeys([*STANDARD_NAMES, *self.named])
        return {name: token for name in names if (token := self.named.get(name)) and token.content}


class _TokenInConfig(msgspec.Struct):
    content: str
    special: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool | None = None
    single_word: bool = False


def read_declared(folder: Path, config: Json, listed: list[AddedToken]) -> Declared:
    """`listed` is tokenizer.json's own list of added tokens."""
    declared = Declared()
    with blaming(folder / "tokenizer_config.json"):
        _read_names(declared, config)
        if declared.extra is None and not config.get("extra_special_tokens"):
            declared.extra = declared.fallback_extra
        if "added_tokens_decoder" in config:
            entries = msgspec.convert(config["added_tokens_decoder"], dict[str, Json])
            declared.by_id = {int(id_): _token(entry, int(id_)) for id_, entry in entries.items()}
            return declared
    with blaming(path := folder / "special_tokens_map.json"):
        _read_names(declared, read_config(path))
    with blaming(path := folder / "added_tokens.json"):
        ids = msgspec.convert(read_config(path), dict[str, int])
    standard = [token for name in STANDARD_NAMES if (token := declared.named.get(name))]
    specials = {token.content for token in [*standard, *(declared.extra or [])]}
    for content, id_ in ids.items():
        is_special = content in specials
        declared.by_id[id_] = AddedToken(id_, content, is_special, normalized=not is_special)
    declared.by_id |= {token.id: token for token in listed}
    return declared


def add_declared(document: Document, declared: Declared, kind: TokenizerClass) -> None:
    named = list(declared.named_tokens().values())
    extra = (declared.fallback_extra or []) if declared.extra is None else declared.extra
    present = {token[1:] for token in document.added.values()}
    numbered = [token for _, token in sorted(declared.by_id.items()) if token[1:] not in present]
    known = {*document.added, *(token.content for token in numbered)}
    missing = [token for token in [*named, *extra] if token.content not in known]
    names = {token.content for token in named}
    document.add(
        token._replace(special=True) if token.content in names else token
        for token in [*numbered, *missing]
    )
    if kind.marks_again == "plain special":
        document.add(special(token.content) for token in [*named, *extra])
    elif kind.marks_again == "special":
        again = [*(document.added[token.content] for token in named), *extra]
        document.add(token._replace(special=True) for token in again)


def _read_names(declared: Declared, config: Json) -> None:
    for name, value in config.items():
        if name in STANDARD_NAMES:
            declared.named[name] = None if value is None else _named_token(value)
        elif name.endswith("_token") and isinstance(value, str | dict):
            declared.named[name] = _named_token(value)
    extra = config.get("extra_special_tokens")
    if isinstance(extra, dict):
        declared.named |= {name: _named_token(value) for name, value in extra.items()}
    elif extra:
        declared.extra = [*(declared.extra or []), *_tokens(extra)]
    if (additional := config.get("additional_special_tokens")) is not None:
        declared.fallback_extra = _tokens(additional)


def _named_token(value: object) -> AddedToken:
    return _token({**value, "special": True} if isinstance(value, dict) else value)


def _tokens(values: object) -> list[AddedToken]:
    return [_token(value) for value in msgspec.convert(values, list[object])]


def _token(value: object, id_: int = UNASSIGNED) -> AddedToken:
    if isinstance(value, str):
        return special(value)
    token = msgspec.convert(value, _TokenInConfig)
    if token.normalized is None:
        token.normalized = not token.special
    return AddedToken(id_, *msgspec.structs.astuple(token))
