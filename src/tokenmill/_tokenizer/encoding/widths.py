"""How many characters each token stands for, so that spans map to tokens without offsets."""

import unicodedata
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tokenmill._base.model import Model
from tokenmill._base.tokens import Flags, Ids, Numbers, offsets_of
from tokenmill._tokenizer.encoding.definition import Definition

_SPLITTERS = {"ByteLevel", "Digits", "Metaspace", "Punctuation", "Split"}


@dataclass(frozen=True, slots=True)
class Widths:
    # These three are by id. A token continues if it begins inside a character.
    characters: Numbers
    continues: Flags
    is_added: Flags
    # Where the tokenizer may add a space: before a text, or after every added token too.
    adds_space: Literal["never", "first", "always"]
    # A text that is not in this normal form changes before it is encoded.
    normal_form: Literal["NFC", "NFKC"] | None

    def ends(self, ids: Ids, offsets: Numbers) -> tuple[Numbers, Numbers]:
        """How many characters have begun by each token's end, and the tokens that are added spaces.

        A space is taken to be added wherever one may be. Then every way of being wrong gives too
        few characters, and a text whose count comes out right is measured right throughout.
        """
        # All in one array: fresh pages cost more than the arithmetic.
        characters = ids.astype(np.int64)
        self.characters.take(characters, out=characters, mode="clip")
        leading = np.empty(0, np.int64)
        if self.adds_space != "never":
            opening = offsets[:-1]
            if self.adds_space == "always":
                opening = np.append(opening, np.flatnonzero(self.is_added[ids]) + 1)
            opening = np.unique(opening[opening < len(ids)])
            opening = opening[~self.is_added[ids[opening]] & (characters[opening] > 0)]
            characters[opening] -= 1
            leading = opening[characters[opening] == 0]
        return np.cumsum(characters, out=characters), leading

    def unchanged(self, texts: list[str]) -> Flags:
        form = self.normal_form
        if form is None:
            return np.ones(len(texts), np.bool_)
        return np.array(
            [t.isascii() or unicodedata.is_normalized(form, t) for t in texts], np.bool_
        )


def is_countable(definition: Definition) -> bool:
    """False for a tokenizer that may change its text in ways that we cannot count."""
    affixes = map(definition.model_setting, ("continuing_subword_prefix", "end_of_word_suffix"))
    spells_bytes = definition.is_byte_level or definition.model_setting("byte_fallback")
    if not definition.is_bpe or any(affixes) or not spells_bytes:
        return False
    steps = [*definition.normalizers, *definition.pre_tokenizers]
    # After a split, each part would get a space of its own.
    adds_to_parts = _added_spaces(definition.pre_tokenizers[1:])
    return all(map(_is_known, steps)) and len(_added_spaces(steps)) < 2 and not adds_to_parts


def find_widths(definition: Definition, model: Model) -> Widths:
    """For a tokenizer that `is_countable`."""
    vocabulary: dict[str, int] = definition.model_setting("vocab")
    ids = np.fromiter(vocabulary.values(), np.intp, len(vocabulary))
    lengths = np.fromiter(map(len, vocabulary), np.int64, len(vocabulary))
    characters = np.zeros(model.vocabulary_size, np.int64)
    continues, is_added = np.zeros((2, model.vocabulary_size), np.bool_)
    if definition.is_byte_level:
        characters[ids], continues[ids] = _byte_level_widths("".join(vocabulary), lengths)
    else:
        characters[ids] = lengths
        for byte in range(0x100):
            if (id_ := vocabulary.get(f"<0x{byte:02X}>")) is not None:
                continues[id_] = 0x80 <= byte <= 0xBF
                characters[id_] = not continues[id_]
    added = [token.id for token in model.added_tokens]
    characters[added] = [len(token.content) for token in model.added_tokens]
    continues[added], is_added[added] = False, True

    spaces = _added_spaces([*definition.normalizers, *definition.pre_tokenizers])
    forms = {step["type"] for step in definition.normalizers}
    form: Any = next((form for form in ("NFKC", "NFC") if form in forms), None)
    return Widths(characters, continues, is_added, spaces[0] if spaces else "never", form)


def _is_known(step: dict[str, Any]) -> bool:
    if step["type"] == "Replace":
        return len(step["pattern"].get("String", "")) == len(step["content"]) == 1
    if step["type"] == "Prepend":
        return len(step["prepend"]) == 1
    return step["type"] in ("NFC", "NFKC") or step["type"] in _SPLITTERS


def _added_spaces(steps: list[dict[str, Any]]) -> list[Any]:
    return [scheme for scheme in map(_adds_space, steps) if scheme != "never"]


def _adds_space(step: dict[str, Any]) -> Any:
    if step["type"] == "Metaspace":
        return step.get(
            "prepend_scheme", "always" if step.get("add_prefix_space", True) else "never"
        )
    return "always" if step["type"] == "Prepend" or step.get("add_prefix_space") else "never"


def _byte_level_widths(tokens: str, lengths: Numbers) -> tuple[Numbers, Flags]:
    # Byte-level BPE spells the bytes that it can print as themselves, and the rest, in order, from
    # U+0100. So UTF-8's continuation bytes, 0x80 to 0xBF, fall in these ranges.
    letters = np.frombuffer(tokens.encode("utf-32-le"), "<u4")
    continues = ((letters >= 0xA1) & (letters <= 0xBF)) | ((letters >= 0x122) & (letters <= 0x143))
    offsets = offsets_of(lengths)
    begun = offsets_of(~continues)
    return np.diff(begun[offsets]), np.append(continues, False)[offsets[:-1]]
