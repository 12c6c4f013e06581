"""A tiktoken file with no special tokens, encoding long texts in the pieces that torchtune does."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import chain, islice, pairwise

from tokenmill._base.model import Model
from tokenmill._tokenizer.encoding import Encoder
from tokenmill._tokenizer.loading.vocabularies.from_tiktoken import convert_ranks, parse_ranks

# torchtune cuts long texts, and long runs of whitespace or of other characters, at these lengths.
# Tokens do not merge across a cut, so we must cut at the same places.
_LONGEST_TEXT, _LONGEST_RUN = 400_000, 25_000
_RUN = re.compile(r"\s+|\S+")


class Ranks:
    def __init__(self, content: bytes) -> None:
        self._ranks = parse_ranks(content)
        self.tokens = {rank: token for token, rank in self._ranks.items()}

    def encode(self, texts: list[str]) -> list[list[int]]:
        if all(len(text) <= _LONGEST_RUN for text in texts):
            return self._encoder.lists(list(map(_well_formed, texts)))
        pieces = [list(_pieces(text)) for text in texts]
        encoded = iter(self._encoder.lists([_well_formed(p) for p in chain.from_iterable(pieces)]))
        return [list(chain.from_iterable(islice(encoded, len(own)))) for own in pieces]

    @cached_property
    def _encoder(self) -> Encoder:
        document = convert_ranks(self._ranks)
        model = Model(
            "the tiktoken file", document.to_json(), (), {}, {}, (), (), (), document.size
        )
        return Encoder(model)


@lru_cache(maxsize=2)
def read_ranks(content: bytes) -> Ranks:
    """Loading is slow, so tokenizers of the same file share one `Ranks`. Raises ValueError."""
    return Ranks(content)


def _pieces(text: str) -> Iterator[str]:
    for start in range(0, len(text), _LONGEST_TEXT):
        part = text[start : start + _LONGEST_TEXT]
        cuts = [
            cut
            for run in _RUN.finditer(part)
            for cut in range(run.start() + _LONGEST_RUN, run.end(), _LONGEST_RUN)
        ]
        yield from (part[a:b] for a, b in pairwise([0, *cuts, len(part)]))


def _well_formed(text: str) -> str:
    """As in tiktoken, a pair of surrogates is its character and a lone one is U+FFFD."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text
