"""RAFT's token layout: the tokenizer's chat template, or Llama 2's for a small vocabulary."""

from collections.abc import Mapping
from typing import Any

from tokenmill._base.chat import Chat
from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._base.tokens import Tokens
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.checking import CHECK_ONE_IN, spot_check
from tokenmill._labelling.labeller import Labeller
from tokenmill._labelling.templates import choose_templates
from tokenmill._tokenizer.loading import load_model
from tokenmill.compat._support.loaded_tokenizer import PerTokenizer, encoder_sharing

_LLAMA3_VOCABULARY = 128_000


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
        encoder = encoder_sharing(tokenizer, model)
        # One dialog must give one sample, even where the template rewrites earlier turns.
        self._labeller = Labeller(model, encoder, templates, Labelling(history="keep"))
        self._rows_seen = 0

    def label(self, chats: list[Chat], places: list[str]) -> Tokens:
        """Return one sample for each chat. An error begins with that chat's place."""
        records = dict(enumerate(chats))
        samples = self._labeller.label(records)
        checked = range(-self._rows_seen % CHECK_ONE_IN, len(chats), CHECK_ONE_IN)
        self._rows_seen += len(chats)
        if spot_check(self._labeller, records, samples, checked, self._rows_seen) is not None:
            self._labeller = self._labeller.reference()
            samples = self._labeller.label(records)
        _refuse(samples.refused, places)
        return samples.tokens


def _refuse(refused: Mapping[int, RowError], places: list[str]) -> None:
    if refused:
        error = refused[min(refused)]
        raise RowError(places[min(refused)] + error.cause, error.remedy)


dialog_labeller = PerTokenizer(DialogLabeller)
