"""How many characters each token stands for, so that spans map to tokens without offsets."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tokenmill._encoders.definition import Definition
from tokenmill._model import Model
from tokenmill._tokens import Flags, Ids, Numbers, offsets_of

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_SPLITTERS = {"ByteLevel", "Digits", "Metaspace", "Punctuation", "Split"}
_CONTINUES, _ADDED = 1, 2


@dataclass(frozen=True, slots=True)
class Widths:
    characters: NDArray[np.int32]
    kinds: NDArray[np.uint8]
    # Where the tokenizer may add a space: before a text, or after every added token too.
    adds_space: Literal["never", "first", "always"]
    # A text that is not in this normal form changes before it is encoded.
    normal_form: Literal["NFC", "NFKC"] | None

    def measure(self, ids: Ids, offsets: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """The fields of a `Ruler`.

        A space is taken to be added wherever one may be. Then every way of being wrong gives too
        few characters, and a text whose count comes out right is measured right throughout.
        """
        places = ids.astype(np.intp)
        characters, kinds = self.characters.take(places), self.kinds.take(places)
        leading = np.empty(0, np.int64)
        if self.adds_space != "never":
            opening = offsets[:-1]
            if self.adds_space == "always":
                opening = np.union1d(opening, np.flatnonzero(kinds == _ADDED) + 1)
            opening = np.unique(opening[opening < len(ids)])
            opening = opening[(kinds[opening] != _ADDED) & (characters[opening] > 0)]
            characters[opening] -= 1
            leading = opening[characters[opening] == 0]
        return np.cumsum(characters, dtype=np.int64), np.flatnonzero(kinds == _CONTINUES), leading

    def unchanged(self, texts: list[str]) -> Flags:
        form = self.normal_form
        if form is None:
            return np.ones(len(texts), np.bool_)
        return np.array(
            [t.isascii() or unicodedata.is_normalized(form, t) for t in texts], np.bool_
        )


def find_widths(definition: Definition, model: Model) -> Widths | None:
    """None for a tokenizer that may change its text in ways that we cannot count."""
    settings = map(definition.model_setting, ("continuing_subword_prefix", "end_of_word_suffix"))
    spells_bytes = definition.is_byte_level or definition.model_setting("byte_fallback")
    steps = [*definition.normalizers, *definition.pre_tokenizers]
    if not definition.is_bpe or any(settings) or not spells_bytes or not all(map(_is_known, steps)):
        return None
    spaces = [scheme for scheme in map(_adds_space, steps) if scheme != "never"]
    # After a split, each part would get a space of its own.
    if len(spaces) > 1 or any(
        _adds_space(step) != "never" for step in definition.pre_tokenizers[1:]
    ):
        return None

    vocabulary: dict[str, int] = definition.model_setting("vocab")
    ids = np.fromiter(vocabulary.values(), np.intp, len(vocabulary))
    characters = np.zeros(model.vocabulary_size, np.int32)
    kinds = np.zeros(model.vocabulary_size, np.uint8)
    measure = _byte_level_widths if definition.is_byte_level else _sentencepiece_widths
    characters[ids], kinds[ids] = measure(list(vocabulary))
    for token in model.added_tokens:
        characters[token.id], kinds[token.id] = len(token.content), _ADDED
    forms = {step["type"] for step in definition.normalizers}
    form: Any = next((form for form in ("NFKC", "NFC") if form in forms), None)
    return Widths(characters, kinds, spaces[0] if spaces else "never", form)


def _is_known(step: dict[str, Any]) -> bool:
    if step["type"] == "Replace":
        return len(step["pattern"].get("String", "")) == len(step["content"]) == 1
    if step["type"] == "Prepend":
        return len(step["prepend"]) == 1
    return step["type"] in ("NFC", "NFKC") or step["type"] in _SPLITTERS


def _adds_space(step: dict[str, Any]) -> Any:
    if step["type"] == "Metaspace":
        return step.get(
            "prepend_scheme", "always" if step.get("add_prefix_space", True) else "never"
        )
    return "always" if step["type"] == "Prepend" or step.get("add_prefix_space") else "never"


def _byte_level_widths(tokens: list[str]) -> tuple[Numbers, Flags]:
    # Byte-level BPE spells the bytes that it can print as themselves, and the rest, in order, from
    # U+0100. So UTF-8's continuation bytes, 0x80 to 0xBF, fall in these ranges.
    letters = np.frombuffer("".join(tokens).encode("utf-32-le"), "<u4")
    continues = ((letters >= 0xA1) & (letters <= 0xBF)) | ((letters >= 0x122) & (letters <= 0x143))
    offsets = offsets_of(list(map(len, tokens)))
    begun = offsets_of(~continues)
    return np.diff(begun[offsets]), np.append(continues, False)[offsets[:-1]]


def _sentencepiece_widths(tokens: list[str]) -> tuple[Numbers, Flags]:
    widths = np.fromiter(map(len, tokens), np.int64, len(tokens))
    continues = np.zeros(len(tokens), np.bool_)
    for at in np.flatnonzero(widths == len("<0x00>")).tolist():
        if byte := _BYTE_TOKEN.fullmatch(tokens[at]):
            continues[at] = 0x80 <= int(byte[1], 16) <= 0xBF
            widths[at] = not continues[at]
    return widths, continues
