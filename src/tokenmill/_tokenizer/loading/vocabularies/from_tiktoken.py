"""Converts a tiktoken file to a tokenizer.json.

The file holds only tokens and their ranks, with no splitting pattern and no special tokens. Those
are known for Llama 3's and Llama 4's files, which are recognised by their hash.
"""

import base64
import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from tokenmill._base.concerns import Concern
from tokenmill._tokenizer.loading.definition import steps
from tokenmill._tokenizer.loading.definition.declared import Declared
from tokenmill._tokenizer.loading.definition.document import Document, Pipeline, special
from tokenmill._tokenizer.loading.parts import concern
from tokenmill._tokenizer.loading.vocabularies.merges import splits

# The splitting pattern of GPT-4 and Llama 3, which transformers assumes for every file.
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


def convert_ranks(
    ranks: dict[bytes, int], pattern: str = USUAL_PATTERN, first: Sequence[str] = ()
) -> Document:
    """The tokens in `first` take the lowest ids, which the ranks must leave free."""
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
    return Document.build(
        pipeline, vocab={token: id_ for id_, token in enumerate(first)} | vocab, merges=merges
    )


def reserve_declared_ids(document: Document, declared: Declared) -> None:
    """Fills the gaps between declared tokens, so that each gets the id declared for it."""
    ids = range(document.vocabulary.count, max(declared.by_id, default=0) + 1)
    contents = [
        declared.by_id[id_].content if id_ in declared.by_id else f"<|reserved_token_{id_}|>"
        for id_ in ids
    ]
    document.add(map(special, [*contents, *(token.content for token in declared.extra or [])]))


class KnownRanks(NamedTuple):
    """What a recognised file does not say itself."""

    pattern: str
    # In id order, after the ranks. The first two are the BOS and the EOS.
    special_tokens: list[str]
    stop_tokens: list[str]


def recognise(content: bytes) -> KnownRanks | None:
    match hashlib.sha256(content).hexdigest():
        case "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55":
            return _llama3()
        case "d0bdbaf59b0762c8c807617e2d8ea51420eb1b1de266df2495be755c8e0ed6ed":
            return _llama4()
    return None


def _named(names: str) -> list[str]:
    return [f"<|{name}|>" for name in names.split()]


def _reserved(start: int, stop: int, group: str = "") -> list[str]:
    return [f"<|{group}reserved_special_token_{number}|>" for number in range(start, stop)]


def _llama3() -> KnownRanks:
    tokens = [
        *_named("begin_of_text end_of_text"),
        *_reserved(0, 2),
        *_named("finetune_right_pad_id step_id start_header_id end_header_id"),
        *_named("eom_id eot_id python_tag image"),
        *_reserved(2, 246),
    ]
    return KnownRanks(USUAL_PATTERN, tokens, _named("eom_id eot_id"))


def _llama4() -> KnownRanks:
    lead = r"[^\r\n\p{L}\p{N}]?"
    upper, lower = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    ending = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    pattern = (
        f"{lead}{upper}*{lower}+{ending}|{lead}{upper}+{lower}*{ending}"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    tokens = [
        *_named("begin_of_text end_of_text fim_prefix fim_middle fim_suffix"),
        *_named("header_start header_end eom eot step"),
        *_reserved(0, 6, "text_post_train_"),
        *_named("python_start python_end finetune_right_pad"),
        *_reserved(8, 69, "text_post_train_"),
        *_named("image_start image_end"),
        *_reserved(0, 2, "vision_"),
        *_named("tile_x_separator tile_y_separator"),
        *_reserved(2, 6, "vision_"),
        *_named("image vision_reserved_special_token_6 patch"),
        *_reserved(7, 1048, "vision_"),
        *_reserved(0, 8, "reasoning_"),
        *_named("reasoning_thinking_start reasoning_thinking_end"),
        *_reserved(0, 904),
    ]
    return KnownRanks(pattern, tokens, _named("eom eot"))
