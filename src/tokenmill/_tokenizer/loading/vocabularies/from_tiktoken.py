"""A tiktoken file as a tokenizer.json. It holds ranks alone: no pattern and no special tokens."""

import base64
import re

from tokenmill._base.concerns import Concern
from tokenmill._tokenizer.loading.definition import steps
from tokenmill._tokenizer.loading.definition.declared import Declared
from tokenmill._tokenizer.loading.definition.document import Document, Pipeline, special
from tokenmill._tokenizer.loading.draft import concern
from tokenmill._tokenizer.loading.vocabularies.merges import splits

# That of GPT-4 and Llama 3, which transformers assumes for every file.
USUAL_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
ASSUMED_PATTERN: Concern = concern(
    "tokenizer_assumed",
    "a tiktoken file does not say how text is split, so GPT-4's pattern is assumed, as in "
    "transformers. If the model has a tokenizer.json, use that.",
)

# Byte-level vocabularies spell the unprintable bytes as the characters from U+0100 on.
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_SPELLING = {byte: 0x100 + index for index, byte in enumerate(_UNPRINTABLE)}


def is_tiktoken(content: bytes) -> bool:
    return re.match(rb"[A-Za-z0-9+/]+=* \d+\r?\n", content) is not None


def parse_ranks(content: bytes) -> dict[bytes, int]:
    ranks = {}
    for number, line in enumerate(content.splitlines(), 1):
        try:
            if line:
                token, rank = line.split()
                ranks[base64.b64decode(token, validate=True)] = int(rank)
        except ValueError:
            raise ValueError(f"line {number} is not a base64 token and a rank") from None
    return ranks


def convert_ranks(ranks: dict[bytes, int], pattern: str = USUAL_PATTERN) -> Document:
    vocab = {
        token.decode("latin-1").translate(_SPELLING): rank
        for token, rank in sorted(ranks.items(), key=lambda entry: entry[1])
    }
    merges = [
        pair
        for token in vocab
        for pair in sorted(splits(token, vocab), key=lambda pair: vocab[pair[0]])
    ]
    pipeline = Pipeline(
        steps.bpe(ignore_merges=True), None, steps.split_into_bytes(pattern), steps.byte_level()
    )
    return Document.build(pipeline, vocab=vocab, merges=merges)


def reserve_declared_ids(document: Document, declared: Declared) -> None:
    """Fills the gaps between declared tokens, so that each gets the id declared for it."""
    ids = range(document.vocabulary.count, max(declared.by_id, default=0) + 1)
    contents = [
        declared.by_id[id_].content if id_ in declared.by_id else f"<|reserved_token_{id_}|>"
        for id_ in ids
    ]
    document.add(map(special, [*contents, *(token.content for token in declared.extra or [])]))
