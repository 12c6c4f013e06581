"""Combines a vocabulary file, a tokenizer class and the declared tokens, as transformers does."""

from pathlib import Path

from msgspec import structs

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.loading.definition.classes import TokenizerClass
from tokenmill._tokenizer.loading.definition.declared import Declared, add_declared
from tokenmill._tokenizer.loading.definition.document import Document, special
from tokenmill._tokenizer.loading.definition.framing import frame_ids, set_frame
from tokenmill._tokenizer.loading.definition.version_2 import Inexpressible
from tokenmill._tokenizer.loading.files import Json, blaming, read_bytes
from tokenmill._tokenizer.loading.parts import ModelParts, concern
from tokenmill._tokenizer.loading.vocabularies import from_tiktoken
from tokenmill._tokenizer.loading.vocabularies.from_sentencepiece import (
    convert_sentencepiece,
    parse_sentencepiece,
    pieces_for_class,
)
from tokenmill._tokenizer.loading.vocabularies.from_tiktoken import recognise
from tokenmill._tokenizer.loading.vocabularies.from_word_lists import (
    read_vocab_and_merges,
    read_word_pieces,
)


def parse_tokenizer_json(path: Path, content: bytes) -> Document:
    with blaming(path):
        try:
            document = Document.parse(content)
        except Inexpressible as error:
            raise TokenmillError(
                f"{path}: tokenmill does not know {error}, so its ids could be wrong",
                "Upgrade tokenmill, or use the tokenizer.json that the model was published with.",
            ) from None
        frame_ids(document.post_processor)
    return document


def from_tokenizer_json(
    path: Path, document: Document, kind: TokenizerClass, config: Json, declared: Declared
) -> ModelParts:
    # transformers 5 ignores these two settings here: the file's post-processor adds BOS and EOS.
    config = {k: v for k, v in config.items() if k not in ("add_bos_token", "add_eos_token")}
    return _assemble(path, document, kind, config, declared)


def from_vocabulary_file(
    path: Path, kind: TokenizerClass, config: Json, declared: Declared
) -> ModelParts:
    concerns = []
    if path.name == "vocab.json":
        document = read_vocab_and_merges(path)
    elif path.name == "vocab.txt":
        document = read_word_pieces(path)
    elif from_tiktoken.is_tiktoken(content := read_bytes(path)):
        with blaming(path):
            document = from_tiktoken.convert_ranks(from_tiktoken.parse_ranks(content))
        from_tiktoken.reserve_declared_ids(document, declared)
        # The class's default tokens still apply, but not its pipeline.
        kind = structs.replace(kind, rebuild=None)
        known = recognise(content)
        if not known or known.pattern != from_tiktoken.USUAL_PATTERN:
            concerns.append(from_tiktoken.ASSUMED_PATTERN)
    else:
        with blaming(path):
            file = parse_sentencepiece(content)
        if kind.rebuild:
            document = pieces_for_class(file, declared, _extra_ids(kind, config))
        else:
            legacy = bool(config.get("legacy", True))
            document = convert_sentencepiece(file, declared, legacy=legacy)
    parts = _assemble(path, document, kind, config, declared)
    parts.concerns += concerns
    return parts


def _assemble(
    path: Path, document: Document, kind: TokenizerClass, config: Json, declared: Declared
) -> ModelParts:
    declared.default_to(kind.default_tokens)
    if document.pad_token:
        declared.default_to({"pad_token": document.pad_token})
    earlier = declared.fallback_extra or []
    if kind.extra_ids and not any("<extra_id_" in token.content for token in earlier):
        declared.fallback_extra = [*earlier, *map(special, _extra_ids(kind, config))]
    named = {name: token.content for name, token in declared.named_tokens().items()}

    if kind.rebuild:
        pipeline = kind.rebuild(config | named, document.pipeline.normalizer)
        found, expected = document.pipeline.options["type"], pipeline.options["type"]
        if found != expected:
            raise TokenmillError(
                f"{path} holds a {found} model, but its tokenizer class reads {expected}",
                'Set "tokenizer_class" to "PreTrainedTokenizerFast" in tokenizer_config.json, '
                "or give this file itself as --model.",
            )
        document.pipeline = pipeline
        document.added = {}
    with blaming(path):
        add_declared(document, declared, kind)

    frame = kind.frame
    if not frame and (kind.always_reframes or document.post_processor is None):
        frame = (
            ("bos_token",) if config.get("add_bos_token") else (),
            ("eos_token",) if config.get("add_eos_token") else (),
        )
    if frame:
        before, after = ([named[name] for name in side if name in named] for side in frame)
        set_frame(document, before, after)
    return ModelParts(document, named, concerns=_misplaced_tokens(document, declared))


def _extra_ids(kind: TokenizerClass, config: Json) -> list[str]:
    count = config.get("extra_ids", kind.extra_ids) if kind.extra_ids else 0
    return [f"<extra_id_{number}>" for number in range(count or 0)]


def _misplaced_tokens(document: Document, declared: Declared) -> list[Concern]:
    """Warn of the first token that did not get the id that the model's files give it."""
    for token in [*document.listed, *declared.by_id.values()]:
        actual = document.id_of(token.content)
        if token.content and actual != token.id:
            outcome = "leaves it out" if actual is None else f"gives it {actual}"
            message = (
                f"its files give {token.content!r} the id {token.id}, but AutoTokenizer {outcome}, "
                "and so does tokenmill. Make its tokenizer files agree on the added tokens."
            )
            return [concern("token_id_differs", message)]
    return []
