"""A tokenizer.json that can be edited without parsing its vocabulary and merges."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import msgspec
from msgspec import Struct

from tokenmill._base.model import AddedToken
from tokenmill._tokenizer.loading.definition.version_2 import Inexpressible, as_version_1
from tokenmill._tokenizer.loading.definition.vocabulary import Vocabulary
from tokenmill._tokenizer.loading.files import Json

# These are the two large parts of the "model" object, which stay as JSON text.
_BULK = ("vocab", "merges")
# This is the id of a token that `Document.add` has yet to number.
UNASSIGNED = -1
_ADDED_IN_2 = ("piece_normalizer", "role_to_token")


class _TokenInFile(msgspec.Struct):
    id: int
    content: str
    special: bool
    lstrip: bool
    rstrip: bool
    normalized: bool
    single_word: bool


class _File(msgspec.Struct):
    added_tokens: list[_TokenInFile] = []
    normalizer: Json | None = None
    pre_tokenizer: Json | None = None
    post_processor: Json | None = None
    decoder: Json | None = None
    padding: Json | None = None
    truncation: Json | None = None


class _Original(NamedTuple):
    """The parsed file, which `to_json` returns as it was if nothing has been changed."""

    # This is what `_head` gives with no added tokens.
    head: bytes
    text: bytes


class Pipeline(Struct):
    """The steps of a tokenizer that a tokenizer class may replace."""

    # This is the "model" object without its vocabulary and merges.
    options: Json
    normalizer: Json | None = None
    pre_tokenizer: Json | None = None
    decoder: Json | None = None


class Document(Struct):
    """The contents of a tokenizer.json."""

    pipeline: Pipeline
    bulk: dict[str, msgspec.Raw]
    vocabulary: Vocabulary
    post_processor: Json | None = None
    # These are the added tokens by their text, with the ids that the tokenizers library would give
    # them.
    added: dict[str, AddedToken] = {}
    # These are the added tokens as the file lists them, with the ids that it gives them.
    listed: list[AddedToken] = []
    pad_token: str | None = None
    # These top-level fields are kept, so that our encoder declines the file.
    unknown: dict[str, msgspec.Raw] = {}
    original: _Original | None = None

    @classmethod
    def build(cls, pipeline: Pipeline, **bulk: Any) -> Self:
        raw = {name: msgspec.Raw(msgspec.json.encode(value)) for name, value in bulk.items()}
        return cls(pipeline, raw, Vocabulary(bytes(raw["vocab"])))

    @classmethod
    def parse(cls, text: bytes) -> Self:
        """Raises ValueError if the text is not a tokenizer.json."""
        parts = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        version = msgspec.json.decode(parts.pop("version", b'"1.0"'))
        known = {"model", *_File.__struct_fields__, *(_ADDED_IN_2 if version == "2.0" else ())}
        unknown = {key: raw for key, raw in parts.items() if key not in known}
        if version != "1.0" and (version != "2.0" or unknown):
            what = f'the field "{min(unknown)}"' if version == "2.0" else f"the version {version}"
            raise Inexpressible(what)
        model = msgspec.json.decode(parts.pop("model", b"{}"), type=dict[str, msgspec.Raw])
        small = {key: msgspec.json.decode(raw) for key, raw in parts.items()}
        bulk = {name: raw for name, raw in model.items() if name in _BULK}
        if "vocab" not in bulk:
            raise ValueError("its model has no vocabulary")
        options = {k: msgspec.json.decode(raw) for k, raw in model.items() if k not in _BULK}
        options = {"type": _implied_type(model), **options}
        if options["type"] == "BPE" and "merges" not in bulk:
            raise ValueError("its BPE model has no merges")
        file = msgspec.convert(small, _File)
        if version == "2.0":
            file = msgspec.structs.replace(file, **as_version_1(small, options))
        document = cls(
            Pipeline(options, file.normalizer, file.pre_tokenizer, file.decoder),
            bulk,
            Vocabulary(bytes(bulk["vocab"])),
            file.post_processor,
            listed=[AddedToken(*msgspec.structs.astuple(token)) for token in file.added_tokens],
            pad_token=(file.padding or {}).get("pad_token"),
            unknown=unknown,
        )
        document.add(document.listed)
        if version == "1.0" and "type" in model and not (file.padding or file.truncation):
            document.original = _Original(document._head([]), text)
        return document

    def id_of(self, content: str) -> int | None:
        known = self.added.get(content)
        return known.id if known else self.vocabulary.id_of(content)

    def token_of(self, id_: int) -> str | None:
        added = next((token.content for token in self.added.values() if token.id == id_), None)
        return added or self.vocabulary.token_of(id_)

    def add(self, tokens: Iterable[AddedToken]) -> None:
        """Ignores the tokens' own ids, as tokenizers does: a new token gets the next free id."""
        next_id = max([self.vocabulary.count, *(token.id + 1 for token in self.added.values())])
        for token in tokens:
            if not token.content:
                continue
            id_ = self.id_of(token.content)
            if id_ is None:
                id_, next_id = next_id, next_id + 1
            self.added[token.content] = token if token.id == id_ else token._replace(id=id_)

    @property
    def size(self) -> int:
        return max([self.vocabulary.largest_id, *(token.id for token in self.added.values())]) + 1

    def to_json(self) -> bytes:
        added = sorted(self.added.values())
        if self.original and added == self.listed and self._head([]) == self.original.head:
            return self.original.text
        # A join copies the vocabulary once, where a JSON encoder would regrow its buffer often.
        parts: list[bytes | msgspec.Raw] = [self._head(added).removesuffix(b"}}")]
        for name, raw in self.bulk.items():
            parts += [f',"{name}":'.encode(), raw]
        return b"".join([*parts, b"}}"])

    def _head(self, added: list[AddedToken]) -> bytes:
        """Return the whole file except the vocabulary and merges, with these added tokens."""
        return msgspec.json.encode(
            {
                "version": "1.0",
                "truncation": None,
                "padding": None,
                "added_tokens": [_TokenInFile(*token) for token in added],
                "normalizer": self.pipeline.normalizer,
                "pre_tokenizer": self.pipeline.pre_tokenizer,
                "post_processor": self.post_processor,
                "decoder": self.pipeline.decoder,
                **self.unknown,
                "model": self.pipeline.options,
            }
        )


def special(content: str) -> AddedToken:
    return AddedToken(UNASSIGNED, content, special=True)


def _implied_type(model: dict[str, msgspec.Raw]) -> str:
    """Early files do not name their model's type."""
    if "merges" in model:
        return "BPE"
    if "max_input_chars_per_word" in model:
        return "WordPiece"
    return "WordLevel" if "unk_token" in model else "Unigram"
