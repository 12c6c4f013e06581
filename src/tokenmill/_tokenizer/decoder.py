"""Ids back to text.

`Decoder` serves reports and previews. It reads the vocabulary itself, in 0.04 s. Loading a large
tokenizer to decode would add 0.5 to 1.5 s to every build, and could not show the bytes of a token
that holds part of a character. `ExactDecoder` does load it, for callers that need its exact text.
"""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tokenmill._base.errors import UsageError
from tokenmill._base.model import Model
from tokenmill._base.passage import Passage, Stretch
from tokenmill._base.tokens import PARTS, WHY_UNTRAINED, Flags, Marks, Numbers
from tokenmill._base.wording import counted

# In a byte-level vocabulary, printable bytes stand for themselves. The others take the letters from
# U+0100, in order.
_UNPRINTED = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_BYTE_OF_LETTER = {0x100 + at: byte for at, byte in enumerate(_UNPRINTED)}
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_ID = re.compile(rb"\s*:\s*(\d+)")
# An abridged passage keeps this many stretches from its start, and as many from its end.
_STRETCHES_KEPT = 48


class _Model(msgspec.Struct):
    vocab: msgspec.Raw
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None


class _Added(msgspec.Struct):
    id: int
    content: str
    special: bool = False


class _File(msgspec.Struct):
    model: _Model
    added_tokens: list[_Added] = []
    normalizer: Any = None
    pre_tokenizer: Any = None
    decoder: Any = None


class _Pieces:
    """Looks up tokens by id in a vocabulary's JSON, without parsing all of it."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        # With the escapes blanked, each pair of quotes encloses one token.
        unescaped = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._quotes = np.flatnonzero(np.frombuffer(unescaped, np.uint8) == ord('"')).reshape(-1, 2)
        self._is_list = text.startswith(b"[")

    def get(self, id_: int) -> str | None:
        # Entries are nearly always in the order of their ids.
        if 0 <= id_ < len(self._quotes):
            start, end = self._quotes[id_].tolist()
            listed = _ID.match(self._text, end + 1)
            if self._is_list or (listed and int(listed[1]) == id_):
                return msgspec.json.decode(self._text[start : end + 1], type=str)
        return None if self._is_list else self._by_id.get(id_)

    @cached_property
    def _by_id(self) -> dict[int, str]:
        vocabulary = msgspec.json.decode(self._text, type=dict[str, int])
        return {id_: piece for piece, id_ in vocabulary.items()}


class Decoder:
    def __init__(self, tokenizer_json: bytes) -> None:
        file = msgspec.json.decode(tokenizer_json, type=_File)
        self._model, self._pieces = file.model, _Pieces(bytes(file.model.vocab))
        steps = msgspec.json.encode([file.normalizer, file.pre_tokenizer, file.decoder])
        self._is_byte_level = b'"ByteLevel"' in steps
        self._marks_spaces = "▁".encode() in steps
        self._spelt = {token.id: token.content.encode() for token in file.added_tokens}
        self._table = np.empty(0, object), np.zeros(0, np.bool_)
        self._added = [token.id for token in file.added_tokens]
        self._special = [token.id for token in file.added_tokens if token.special]

    def bytes_of(self, id_: int) -> bytes:
        if id_ not in self._spelt:
            piece = self._pieces.get(id_)
            self._spelt[id_] = f"<no token {id_}>".encode() if piece is None else self._spell(piece)
        return self._spelt[id_]

    def text_of(self, ids: Iterable[int]) -> str:
        return b"".join(map(self.bytes_of, ids)).decode(errors="replace")

    def lengths_of(self, ids: NDArray[np.integer]) -> Numbers:
        return np.fromiter(map(len, self._spellings(ids)), np.int64, len(ids))

    def text_of_many(self, ids: NDArray[np.integer]) -> str:
        return b"".join(self._spellings(ids)).decode(errors="replace")

    def _spellings(self, ids: NDArray[np.integer]) -> list[bytes]:
        """Look the ids up in a table, to which those that are new are added first."""
        table, known = self._table
        if (size := int(ids.max(initial=0)) + 1) > len(table):
            table, known = self._table = np.empty(2 * size, object), np.zeros(2 * size, np.bool_)
        for id_ in set(ids[~known[ids]].tolist()):
            table[id_], known[id_] = self.bytes_of(id_), True
        spellings: list[bytes] = table[ids].tolist()
        return spellings

    def are_added(self, ids: NDArray[np.integer]) -> Flags:
        return np.isin(ids, self._added)

    def are_special(self, ids: NDArray[np.integer]) -> Flags:
        return np.isin(ids, self._special)

    def passage(
        self,
        ids: NDArray[np.integer],
        trained: Flags,
        marks: Marks | None = None,
        *,
        source: str = "",
        place: str = "",
        longest: int | None = None,
    ) -> Passage:
        """The text, in stretches that are each trained or not, and special or not.

        With `longest`, a stretch of many more tokens than that is shortened in the middle.
        """
        return Passage(
            source=source,
            place=place,
            tokens=len(ids),
            trained_tokens=int(np.count_nonzero(trained)),
            stretches=[s for s in self._stretches(ids, trained, marks, longest) if s.text],
        )

    def token_texts(self, ids: Sequence[int]) -> list[tuple[str, bool]]:
        """Each token's text, widened to whole characters, and whether it had to be widened."""
        parts = list(map(self.bytes_of, ids))
        data, texts = b"".join(parts), []

        def is_inside_character(at: int) -> bool:
            return 0 < at < len(data) and data[at] & 0xC0 == 0x80

        for start, stop in pairwise(accumulate(map(len, parts), initial=0)):
            first, last = start, stop
            while is_inside_character(first) and start - first < 3:
                first -= 1
            while is_inside_character(last) and last - stop < 3:
                last += 1
            texts.append((data[first:last].decode(errors="replace"), last - first > stop - start))
        return texts

    def _spell(self, piece: str) -> bytes:
        prefix, suffix = self._model.continuing_subword_prefix, self._model.end_of_word_suffix
        if suffix and piece.endswith(suffix):
            piece = piece.removesuffix(suffix) + " "
        if prefix:
            piece = piece.removeprefix(prefix) if piece.startswith(prefix) else f" {piece}"
        if self._is_byte_level:
            return piece.translate(_BYTE_OF_LETTER).encode("latin-1", "replace")
        if byte := _BYTE_TOKEN.fullmatch(piece):
            return bytes.fromhex(byte[1])
        return (piece.replace("▁", " ") if self._marks_spaces else piece).encode()

    def _stretches(
        self, ids: NDArray[np.integer], trained: Flags, marks: Marks | None, longest: int | None
    ) -> Iterator[Stretch]:
        if not len(ids):
            return
        special = self.are_special(ids)
        changes = (trained[1:] != trained[:-1]) | (special[1:] != special[:-1])
        changes |= special[1:] & (ids[1:] != ids[:-1])
        if marks is not None:
            changes |= marks[1:] != marks[:-1]
        bounds = [0, *(np.flatnonzero(changes) + 1).tolist(), len(ids)]
        left_out = bounds[_STRETCHES_KEPT:-_STRETCHES_KEPT] if longest else []
        if len(left_out) > 2:
            del bounds[_STRETCHES_KEPT + 1 : -_STRETCHES_KEPT - 1]
        # A character that is split between two stretches is shown in the second.
        utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        for start, stop in pairwise(bounds):
            style = Stretch("", bool(trained[start]), "special" if special[start] else "text")
            if marks is not None:
                why, part = divmod(int(marks[start]), len(PARTS))
                style = replace(style, part=PARTS[part], why_untrained=WHY_UNTRAINED[why])
            if len(left_out) > 2 and start == left_out[0]:
                yield _gap(trained[start:stop])
                utf8.reset()
            elif longest and stop - start > longest * 5 // 4:
                head, tail = start + longest * 2 // 3, stop - longest // 3
                yield replace(style, text=utf8.decode(self._joined(ids[start:head])))
                yield _gap(trained[head:tail])
                utf8.reset()
                rest = self._joined(ids[tail:stop]).lstrip(bytes(range(0x80, 0xC0)))
                yield replace(style, text=utf8.decode(rest, stop == len(ids)))
            else:
                text = utf8.decode(self._joined(ids[start:stop]), stop == len(ids))
                yield replace(style, text=text)

    def _joined(self, ids: NDArray[np.integer]) -> bytes:
        return b"".join(map(self.bytes_of, ids.tolist()))


class ExactDecoder:
    def __init__(self, model: Model) -> None:
        import tokenizers

        loaded: Any = tokenizers.Tokenizer.from_str(model.tokenizer_json.decode())
        # From its release 1, the library decodes only with a compiled tokenizer.
        self._library = loaded if hasattr(loaded, "decode") else loaded.compile()

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        """An id past the vocabulary has no text. A model with spare embeddings can sample one."""
        try:
            text: str = self._library.decode(ids, skip_special_tokens=skip_special_tokens)
        except (TypeError, OverflowError, ValueError):
            raise UsageError(
                "ids must be one sequence of token ids, with none below 0",
                "To read labels, leave out each -100 first.",
            ) from None
        return text


def _gap(trained: Flags) -> Stretch:
    tokens, count = len(trained), int(np.count_nonzero(trained))
    share = {tokens: "all", 0: "none"}.get(count, f"{count:,}")
    text = f" … {counted(tokens, 'more token')}, {share} trained … "
    return Stretch(text, count == tokens, "gap")
