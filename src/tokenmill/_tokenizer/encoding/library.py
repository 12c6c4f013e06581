"""Encoding with the `tokenizers` library, which is the reference for the core.

Its releases 0.x give each token's offsets in the text. Its releases 1.x have another interface and
no offsets, so there we find the tokens of a span by encoding the text up to each of its ends.
"""

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import tokenizers

from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._base.model import AddedToken, Model
from tokenmill._base.texts import Span, any_of
from tokenmill._base.tokens import Flags, Ids, Numbers
from tokenmill._tokenizer.encoding.definition import lean_json

# Unicode has assigned nothing from here on, so real text does not hold these characters.
_FIRST_ALIAS = 0xE1000
# From this many characters, a batch is faster on the library's own threads.
_WORTH_ALL_THREADS = 500_000


def load_library(model: Model, loaded: Any = None) -> "Library":
    try:
        if loaded is not None and _HAS_OFFSETS:
            return _WithOffsets(model, _WithOffsets.copy(loaded))
        lean = lean_json(model.tokenizer_json)
        kind = _WithOffsets if _HAS_OFFSETS else _WithoutOffsets
        return kind(model, tokenizers.Tokenizer.from_str(lean.decode()))
    except Exception as error:
        raise TokenmillError(
            f"{model.name}: the tokenizer cannot be loaded: {error}",
            "Download the model's files again.",
        ) from None


class Library(ABC):
    """`tokenizer` has no post-processor. With `escapes`, it does not look for special tokens."""

    def __init__(self, model: Model, tokenizer: Any, escapes: bool = False) -> None:
        self._model, self._tokenizer, self._escapes = model, tokenizer, escapes
        self._escaper: _Escaper | None = None

    @staticmethod
    @abstractmethod
    def copy(tokenizer: Any) -> Any:
        """A tokenizer that can be given more added tokens, and that shares the vocabulary."""

    @staticmethod
    def copy_without_added_tokens(tokenizer: Any) -> Any:
        made = tokenizers.Tokenizer(tokenizer.model)
        for step in ("normalizer", "piece_normalizer", "pre_tokenizer"):
            if (value := getattr(tokenizer, step, None)) is not None:
                setattr(made, step, value)
        return made

    @abstractmethod
    def ids(self, texts: list[str]) -> list[Ids]: ...

    @abstractmethod
    def label(self, text: str, spans: Numbers) -> tuple[Ids, Flags]:
        """The ids, and whether each has a part in any of `spans`, none of which is empty."""

    def encode(self, text: str, spans: Numbers, as_text: Numbers) -> tuple[Ids, Flags]:
        """Raises RowError. `spans` and `as_text` have a start and an end on each line."""
        if not len(as_text):
            return self.label_any(text, spans)
        if self._model.sanitize_control_tokens:
            return self._encode_in_pieces(text, spans, as_text)
        escaped = {text[start:end] for start, end in as_text.tolist()}
        return self._escaper_for(escaped).encode(text, spans, as_text)

    def label_any(self, text: str, spans: Numbers) -> tuple[Ids, Flags]:
        """As `label`, but it needs no positions if all or none of the text is trained."""
        spans = spans[spans[:, 0] < spans[:, 1]]
        if len(spans) and spans.tolist() != [[0, len(text)]]:
            return self.label(text, spans)
        [ids] = self.ids([text])
        return ids, np.full(len(ids), len(spans) > 0)

    def _encode_in_pieces(self, text: str, spans: Numbers, as_text: Numbers) -> tuple[Ids, Flags]:
        """As transformers does with `sanitize_control_tokens`: each escaped token is encoded apart
        from the text before and after it."""
        [newline] = self.ids(["\n"])
        pieces = []
        for number, (start, end) in enumerate(pairwise([0, *as_text.ravel().tolist(), len(text)])):
            piece, own = text[start:end], spans.clip(start, end) - start
            library = self._without_added_tokens if number % 2 else self
            # After a newline, SentencePiece adds no space before the piece.
            if number and np.array_equal(library.ids(["\n" + piece])[0][: len(newline)], newline):
                ids, trained = library.label_any("\n" + piece, own + 1)
                ids, trained = ids[len(newline) :], trained[len(newline) :]
            else:
                ids, trained = library.label_any(piece, own)
            if number % 2 and self._model.token_id(piece) in ids:
                raise _cannot_escape(piece)
            pieces.append((ids, trained))
        return np.concatenate([p[0] for p in pieces]), np.concatenate([p[1] for p in pieces])

    @cached_property
    def _without_added_tokens(self) -> "Library":
        return type(self)(self._model, self.copy_without_added_tokens(self._tokenizer))

    def _escaper_for(self, escaped: set[str]) -> "_Escaper":
        """A token that is not special, such as <tool_call>, is made so once it must stay text."""
        if (escaper := self._escaper) and escaped <= escaper.aliases.keys():
            return escaper
        wanted = escaped.union(escaper.aliases if escaper else ())
        special = [t for t in self._model.added_tokens if t.special or t.content in wanted]
        aliases = {t: chr(_FIRST_ALIAS + n) + t.content[1:] for n, t in enumerate(special)}
        tokenizer = self.copy(self._tokenizer)
        tokenizer.add_special_tokens([_added_like(t, t.content) for t in special if not t.special])
        tokenizer.add_tokens([_added_like(token, alias) for token, alias in aliases.items()])
        library = type(self)(self._model, tokenizer, escapes=True)
        escaper = self._escaper = _Escaper(self._model, library, aliases)
        return escaper


class _Escaper:
    """Encodes some of a text's special tokens as ordinary text.

    The library can only ignore all special tokens or none. So it ignores all, and each one that
    should stay a token is first swapped for an alias: an ordinary added token of the same length.
    The text is still encoded in one piece, so merges and SentencePiece's leading spaces are right.
    """

    def __init__(self, model: Model, library: Library, aliases: dict[AddedToken, str]) -> None:
        self._model, self._library = model, library
        self.aliases = {token.content: alias for token, alias in aliases.items()}
        self._special = any_of(self.aliases)
        alias_ids = [int(ids[-1]) for ids in library.ids(list(aliases.values()))]
        self._real_ids = np.arange(max([model.vocabulary_size, *alias_ids]) + 1, dtype=np.uint32)
        self._real_ids[alias_ids] = [token.id for token in aliases]

    def encode(self, text: str, spans: Numbers, as_text: Numbers) -> tuple[Ids, Flags]:
        escaped = {(start, end): text[start:end] for start, end in as_text.tolist()}
        kept = [match.span() for match in self._special.finditer(text)]
        kept = [span for span in kept if span not in escaped]
        ids, trained = self._library.label_any(self._aliased(text, kept), spans)
        if self._count_aliases(ids) < len(kept):
            # A token may not count in every place, such as one that must be a whole word.
            alone = self._library.ids([self._aliased(text, [span]) for span in kept])
            kept = [span for span, own in zip(kept, alone, strict=True) if self._count_aliases(own)]
            ids, trained = self._library.label_any(self._aliased(text, kept), spans)
        # Some vocabularies, such as T5's, give a special token's id for its plain text too.
        spelt = set(escaped.values()) - {self._model.named_tokens.get("unk_token")}
        stuck = [token for token in sorted(spelt) if self._model.token_id(token) in ids]
        # There are more aliases than we put in if the data holds one.
        if stuck or self._count_aliases(ids) != len(kept):
            raise _cannot_escape(next(iter(stuck or escaped.values())))
        return self._real_ids[ids], trained

    def _aliased(self, text: str, tokens: list[Span]) -> str:
        pieces, done = [], 0
        for start, end in tokens:
            pieces += [text[done:start], self.aliases[text[start:end]]]
            done = end
        return "".join([*pieces, text[done:]])

    def _count_aliases(self, ids: Ids) -> int:
        return int(np.count_nonzero(self._real_ids[ids] != ids))


class _WithOffsets(Library):
    """tokenizers 0.22 and 0.23."""

    def __init__(self, model: Model, tokenizer: Any, escapes: bool = False) -> None:
        super().__init__(model, tokenizer, escapes)
        tokenizer.encode_special_tokens = escapes
        added = tokenizer.get_added_tokens_decoder().items()
        # The added tokens that may take the spaces around them.
        self._loose = {id_: t.content for id_, t in added if t.lstrip or t.rstrip or t.normalized}

    @staticmethod
    def copy(tokenizer: Any) -> Any:
        made = Library.copy_without_added_tokens(tokenizer)
        made.add_tokens([t for _, t in sorted(tokenizer.get_added_tokens_decoder().items())])
        return made

    def ids(self, texts: list[str]) -> list[Ids]:
        if sum(map(len, texts)) < _WORTH_ALL_THREADS:
            encodings = [_checked(self._tokenizer.encode, text) for text in texts]
        else:
            encodings = _checked(self._tokenizer.encode_batch_fast, texts)
        return [np.array(encoding.ids, np.uint32) for encoding in encodings]

    def label(self, text: str, spans: Numbers) -> tuple[Ids, Flags]:
        encoding = _checked(self._tokenizer.encode, text)
        ids = np.array(encoding.ids, np.uint32)
        offsets = np.array(encoding.offsets, np.int64).reshape(-1, 2)
        # A header that takes the answer's first spaces is still no part of the answer.
        if self._loose:
            for at in np.flatnonzero(np.isin(ids, list(self._loose))):
                content = self._loose[int(ids[at])]
                if (start := text.find(content, *offsets[at])) >= 0:
                    offsets[at] = start, start + len(content)
        # For each token, the first span that ends after the token starts.
        following = np.searchsorted(spans[:, 1], offsets[:, 0], side="right")
        starts = np.append(spans[:, 0], np.iinfo(np.int64).max)
        return ids, np.asarray(offsets[:, 1] > starts[following])


class _WithoutOffsets(Library):
    """tokenizers 1.x."""

    def __init__(self, model: Model, tokenizer: Any, escapes: bool = False) -> None:
        super().__init__(model, tokenizer, escapes)
        self._compiled = tokenizer.compile()
        self._word_prefix = getattr(tokenizer.model, "continuing_subword_prefix", None) or ""
        self._unknown_id = model.token_id(model.named_tokens.get("unk_token"))

    @staticmethod
    def copy(tokenizer: Any) -> Any:
        return copy(tokenizer)

    def ids(self, texts: list[str]) -> list[Ids]:
        encode, escapes = self._compiled.encode, self._escapes
        encodings = (_checked(encode, text, encode_special_tokens=escapes) for text in texts)
        return [np.array(encoding.ids, np.uint32) for encoding in encodings]

    def label(self, text: str, spans: Numbers) -> tuple[Ids, Flags]:
        [ids] = self.ids([text])
        trained = np.zeros(len(ids), np.bool_)
        for start, end in spans.tolist():
            trained[self._place(text, ids, start)[0] : self._place(text, ids, end)[1]] = True
        return ids, trained

    def _place(self, text: str, ids: Ids, position: int) -> tuple[int, int]:
        """How many of the text's tokens end by `position`, and how many start before it.

        Say the text has the tokens "a", "Ġb", "cd", and its start alone has "a", "Ġbc". After the
        "a" that they share, the start spells three letters. Those are all of "Ġb" and a part of
        "cd", so two tokens end by the position and three start before it.
        """
        [start_ids] = self.ids([text[:position]])
        differs = np.append(ids[: len(start_ids)] != start_ids[: len(ids)], True)
        shared = int(differs.argmax())
        spelt = "".join(self._spellings(start_ids[shared:]))
        spellings = self._spellings(ids[shared : shared + len(spelt)])
        # One unknown token may stand for text on both sides of the position.
        may_span = (
            start_ids[-1:].tolist() == [self._unknown_id]
            and text[position : position + 1].strip()
            and np.array_equal(self.ids([text[: position + 1]])[0], start_ids)
        )
        if may_span or not "".join(spellings).startswith(spelt):
            near = text[max(0, position - 20) : position + 20]
            raise RowError(
                f"tokenizers {tokenizers.__version__} gives no offsets, and without them we cannot "
                f"tell which tokens are trained near {near!r}",
                "Install an earlier release: pip install 'tokenizers<1'",
            )
        bounds = np.cumsum([0, *map(len, spellings)])
        ended = int(np.searchsorted(bounds, len(spelt), side="right")) - 1
        return shared + ended, shared + int(np.searchsorted(bounds, len(spelt)))

    def _spellings(self, ids: Ids) -> list[str]:
        tokens = map(self._compiled.id_to_token, ids.tolist())
        return [token.removeprefix(self._word_prefix) or token for token in tokens]


_HAS_OFFSETS = hasattr(tokenizers.Encoding, "offsets")


def _cannot_escape(token: str) -> RowError:
    return RowError(
        f"the data spells {token}, and this tokenizer cannot encode that as ordinary text",
        f"Take it out of the data, or use --keep-token '{token}'.",
    )


def _added_like(token: AddedToken, content: str) -> Any:
    return tokenizers.AddedToken(
        content,
        lstrip=token.lstrip,
        rstrip=token.rstrip,
        normalized=token.normalized,
        single_word=token.single_word,
    )


def _checked(encode: Any, text: str | list[str], **options: bool) -> Any:
    try:
        return encode(text, add_special_tokens=False, **options)
    except Exception as error:
        raise RowError(f"the tokenizer cannot encode it: {error}") from None
