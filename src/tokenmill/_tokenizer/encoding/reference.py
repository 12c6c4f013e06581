"""The `tokenizers` library. It is what every other encoder must equal."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from tokenizers import AddedToken, Encoding, Tokenizer

from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._base.model import Model
from tokenmill._base.texts import Span
from tokenmill._base.tokens import Ids, Numbers

# Unassigned characters, beyond those that templates use for slots.
_FIRST_ALIAS = 0xE1000
_WORTH_ALL_THREADS = 500_000


class Encoded(NamedTuple):
    ids: Ids
    # Each token's start and end, in characters.
    offsets: Numbers


class Reference:
    def __init__(self, model: Model, source: bytes | Tokenizer) -> None:
        try:
            self._tokenizer = (
                Tokenizer.from_buffer(source)
                if isinstance(source, bytes)
                else _sharing_the_model(source)
            )
        except Exception as error:
            raise TokenmillError(
                f"{model.name}: the tokenizer cannot be loaded: {error}",
                "Download the model's files again.",
            ) from None
        self._model = model
        self._greedy = {t.id: t for t in model.added_tokens if t.lstrip or t.rstrip or t.normalized}

    def ids(self, text: str) -> list[int]:
        return list(_encode(self._tokenizer, text).ids)

    def lists(self, texts: list[str]) -> list[list[int]]:
        if sum(map(len, texts)) < _WORTH_ALL_THREADS:
            return list(map(self.ids, texts))
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def encode(self, text: str) -> Encoded:
        encoding = _encode(self._tokenizer, text)
        return self._located(np.array(encoding.ids, np.uint32), encoding, text)

    def encode_escaped(
        self, text: str, as_text: Sequence[Span], as_tokens: Sequence[Span]
    ) -> Encoded:
        """Encode with only the special tokens at `as_tokens` taken as such.

        Each of those is swapped for an alias of the same length, and the whole is encoded with
        special matching off. So merges and SentencePiece's leading spaces stay as they would be.
        """
        tokenizer, aliases, real_ids = self._escaping
        pieces, done = [], 0
        for start, end in as_tokens:
            pieces += [text[done:start], aliases[text[start:end]]]
            done = end
        encoding = _encode(tokenizer, "".join([*pieces, text[done:]]))
        ids = np.array(encoding.ids, np.uint32)
        # Some vocabularies, such as T5's, give a special token's id for its plain text too.
        spelt = {text[start:end] for start, end in as_text} - {
            self._model.named_tokens.get("unk_token")
        }
        stuck = [token for token in sorted(spelt) if self._model.token_id(token) in ids]
        if stuck or np.count_nonzero(real_ids[ids] != ids) > len(as_tokens):
            token = next(iter(stuck), text[slice(*as_text[0])])
            raise RowError(
                f"the data spells {token}, and this tokenizer cannot encode that as ordinary text",
                f"Take it out of the data, or use --keep-token '{token}'.",
            )
        return self._located(real_ids[ids], encoding, text)

    @cached_property
    def _escaping(self) -> tuple[Tokenizer, dict[str, str], Ids]:
        tokenizer = _sharing_the_model(self._tokenizer)
        special = [token for token in self._model.added_tokens if token.special]
        aliases = {t.content: chr(_FIRST_ALIAS + n) + t.content[1:] for n, t in enumerate(special)}
        tokenizer.add_tokens(
            [
                AddedToken(
                    aliases[token.content],
                    lstrip=token.lstrip,
                    rstrip=token.rstrip,
                    normalized=token.normalized,
                    single_word=token.single_word,
                )
                for token in special
            ]
        )
        tokenizer.encode_special_tokens = True
        alias_ids = [tokenizer.token_to_id(aliases[token.content]) or 0 for token in special]
        real_ids = np.arange(max(self._model.vocabulary_size, *alias_ids) + 1, dtype=np.uint32)
        real_ids[alias_ids] = [token.id for token in special]
        return tokenizer, aliases, real_ids

    def _located(self, ids: Ids, encoding: Encoding, text: str) -> Encoded:
        offsets = np.array(encoding.offsets, np.int64).reshape(-1, 2)
        # A header that swallows the answer's first spaces is still no part of the answer.
        if self._greedy:
            for at in np.flatnonzero(np.isin(ids, list(self._greedy))):
                content = self._greedy[int(ids[at])].content
                if (start := text.find(content, *offsets[at])) >= 0:
                    offsets[at] = start, start + len(content)
        return Encoded(ids, offsets)


def _sharing_the_model(original: Tokenizer) -> Tokenizer:
    """A copy that can be given more added tokens, with no second load of the vocabulary."""
    copy = Tokenizer(original.model)
    copy.normalizer, copy.pre_tokenizer = original.normalizer, original.pre_tokenizer
    copy.add_tokens([token for _, token in sorted(original.get_added_tokens_decoder().items())])
    return copy


def _encode(tokenizer: Tokenizer, text: str) -> Encoding:
    try:
        return tokenizer.encode(text, add_special_tokens=False)
    except Exception as error:
        raise RowError(f"the tokenizer cannot encode it: {error}") from None
