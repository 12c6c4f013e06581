"""RAFT's token layout: the tokenizer's chat template, or Llama 2's for a small vocabulary."""

from collections.abc import Mapping
from typing import Any

from tokenmill._base.chat import Chat
from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._base.tokens import Tokens
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.checking import first_difference
from tokenmill._labelling.labeller import Labeller
from tokenmill._labelling.templates import choose_templates
from tokenmill._tokenizer.encoding import Route
from tokenmill._tokenizer.encoding.bare import CHARACTERS_PER_VOCABULARY_ENTRY
from tokenmill._tokenizer.loading import load_model
from tokenmill.compat._support.loaded_tokenizer import PerTokenizer, encoders_sharing

_LLAMA3_VOCABULARY = 128_000
_CHECKED_ONE_IN = 500


class DialogLabeller:
    def __init__(self, tokenizer: Any) -> None:
        model = load_model(tokenizer)
        is_small = tokenizer.vocab_size < _LLAMA3_VOCABULARY
        templates = choose_templates(model, "llama2" if is_small else None)
        if not templates:
            raise TokenmillError(
                "the tokenizer has no chat template",
                "Use the instruct model's tokenizer, or set tokenizer.chat_template.",
            )
        encoders = encoders_sharing(tokenizer, model)
        # One dialog must give one sample, even where the template rewrites earlier turns.
        self._labeller = Labeller(model, encoders, templates, Labelling(history="keep"))
        self._patience = model.vocabulary_size * CHARACTERS_PER_VOCABULARY_ENTRY
        self._native_is_right = True
        self._until_check = 0

    def expect(self, characters: int) -> None:
        """Says that this much text is coming, so that a native encoder is used from its start."""
        if characters > self._patience:
            self._patience = 0

    def label(self, chats: list[Chat], places: list[str]) -> Tokens:
        """One sample for each chat. An error begins with that chat's place."""
        records = dict(enumerate(chats))
        self._patience -= sum(len(m.content or "") for chat in chats for m in chat.messages)
        route: Route = "native" if self._patience < 0 and self._native_is_right else "compiled"
        samples = self._labeller.label(records, route)
        if (
            route == "native"
            and first_difference(self._labeller, records, samples, self._rows_to_check(len(chats)))
            is not None
        ):
            self._native_is_right = False
            samples = self._labeller.label(records, "reference")
        _refuse(samples.refused, places)
        return samples.tokens

    def _rows_to_check(self, count: int) -> range:
        rows = range(self._until_check, count, _CHECKED_ONE_IN)
        self._until_check = (self._until_check - count) % _CHECKED_ONE_IN
        return rows


def _refuse(refused: Mapping[int, RowError], places: list[str]) -> None:
    if refused:
        error = refused[min(refused)]
        raise RowError(places[min(refused)] + error.cause, error.remedy)


dialog_labeller = PerTokenizer(DialogLabeller)
