"""`tokenmill.Sample`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from tokenmill._base.tokens import IGNORE
from tokenmill._tokenizer.decoder import Decoder


class _Readable:
    # Not a field, so that a sample compares, copies and pickles as its two lists alone.
    __slots__ = ("_decoder",)

    def _readable_by(self, decoder: Callable[[], Decoder]) -> Self:
        object.__setattr__(self, "_decoder", decoder)
        return self


@dataclass(frozen=True, slots=True)
class Sample(_Readable):
    """One sequence. Labels are unshifted, and -100 where a token is not trained."""

    input_ids: list[int]
    labels: list[int]

    def _repr_html_(self) -> str | None:
        from tokenmill._views.html import fragment, joined, key_to_marks, passage_figure

        decoder = getattr(self, "_decoder", None)
        if decoder is None:
            return None
        passage = decoder().passage(np.array(self.input_ids), np.array(self.labels) != IGNORE)
        return fragment(joined([passage_figure(passage), key_to_marks()]))
