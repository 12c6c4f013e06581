"""Texts with trained spans to tokens: in arrays where that is provably right, else one by one."""

import re
from collections.abc import Iterable

import numpy as np

from tokenmill._base.concerns import CONTROL_TEXT
from tokenmill._base.errors import RowError
from tokenmill._base.model import Model
from tokenmill._base.texts import Texts, any_of
from tokenmill._base.tokens import Flags, Tokens, offsets_of
from tokenmill._labelling.samples import Samples
from tokenmill._tokenizer.encoding import Encoders, FastEncoder
from tokenmill._tokenizer.encoding.spans import Ruler, trained_by_offsets, trained_by_ruler


class TextEncoder:
    """`guarded` are the special tokens that stay text where the data spells them."""

    def __init__(self, model: Model, encoders: Encoders, guarded: Iterable[str]) -> None:
        self._encoders = encoders
        self._special: re.Pattern[str] = any_of(t.content for t in model.added_tokens if t.special)
        self._is_guarded = np.zeros(model.vocabulary_size, np.bool_)
        contents = set(guarded)
        self._is_guarded[[t.id for t in model.added_tokens if t.content in contents]] = True
        self._lowest_guarded = int(self._is_guarded.argmax())

    def encode(self, texts: Texts, fast: FastEncoder | None) -> Samples:
        sure = np.zeros(len(texts.texts), np.bool_)
        tokens = Tokens.join([])
        if fast and texts.texts:
            tokens, sure = self._encode_at_once(texts, fast)
            if sure.all():
                return Samples(tokens, texts.rows)

        # Each text's place among the tokens above, or among those that follow them.
        places = np.arange(len(sure))
        parts = [tokens]
        refused, with_control_text = {}, {}
        for number in np.flatnonzero(~sure).tolist():
            row = int(texts.rows[number])
            try:
                one, escaped = self._encode_one(texts, number)
            except RowError as error:
                refused[row] = error
                continue
            places[number] = len(tokens) + len(parts) - 1
            parts.append(one)
            if escaped:
                with_control_text[row] = True
        kept = ~np.isin(texts.rows, list(refused))
        concerns = [(CONTROL_TEXT, list(with_control_text))]
        return Samples(Tokens.join(parts).take(places[kept]), texts.rows[kept], refused, concerns)

    def _encode_at_once(self, texts: Texts, fast: FastEncoder) -> tuple[Tokens, Flags]:
        ids, offsets = fast.encode(texts.texts)
        if not len(ids):
            return Tokens.join([]), np.zeros(len(texts.texts), np.bool_)
        ruler = Ruler(ids, fast.widths.continues, *fast.widths.ends(ids, offsets))
        text_starts = np.where(offsets > 0, ruler.ends[offsets - 1], 0)
        lengths = np.fromiter(map(len, texts.texts), np.int64, len(texts.texts))
        maybe_guarded = np.flatnonzero(ids >= self._lowest_guarded)
        guarded = maybe_guarded[self._is_guarded[ids[maybe_guarded]]]
        sure = np.diff(np.searchsorted(guarded, offsets)) == texts.marker_counts
        # A text with no ids may be one that the encoder refused.
        sure &= np.diff(offsets) > 0

        numbers, starts, ends = texts.spans.T
        measured = np.diff(text_starts)
        # A text that is trained whole needs no positions, so it may change or be measured wrongly.
        whole = np.zeros(len(sure), np.bool_)
        whole[numbers[(starts == 0) & (ends == lengths[numbers])]] = True
        sure &= whole | ((measured == lengths) & fast.widths.unchanged(texts.texts))
        used = (sure & ~whole)[numbers]
        shift = text_starts[numbers[used]]
        trained = trained_by_ruler(ruler, starts[used] + shift, ends[used] + shift)
        if whole.any():
            trained |= np.repeat(whole, np.diff(offsets))
        return Tokens(ids, trained, offsets), sure

    def _encode_one(self, texts: Texts, number: int) -> tuple[Tokens, bool]:
        reference, text = self._encoders.reference(), texts.texts[number]
        if control_text := texts.find_control_text(number):
            as_text = set(control_text)
            as_tokens = [m.span() for m in self._special.finditer(text) if m.span() not in as_text]
            ids, offsets = reference.encode_escaped(text, control_text, as_tokens)
        else:
            ids, offsets = reference.encode(text)
        spans = texts.spans_of(number)
        whole = spans.tolist() == [[0, len(text)]]
        trained = np.ones(len(ids), np.bool_) if whole else trained_by_offsets(offsets, spans)
        return Tokens(ids, trained, offsets_of([len(ids)])), bool(control_text)
