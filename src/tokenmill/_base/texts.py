"""Rendered samples, ready to encode."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Span = tuple[int, int]


def shared_length(left: str, right: str) -> int:
    """The length of the start that two texts share."""
    ends = range(1, min(len(left), len(right)) + 1)
    return bisect_left(ends, True, key=lambda end: not left.startswith(right[:end]))


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """Matches as a tokenizer matches added tokens: leftmost, then longest."""
    longest_first = sorted(set(texts), key=lambda text: (-len(text), text))
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")


@dataclass(frozen=True, slots=True)
class Texts:
    """Many samples as text. Positions count characters."""

    texts: list[str]
    # The row that each text came from.
    rows: NDArray[np.int64]
    # One line for each trained span: the text's number, the start and the end.
    spans: NDArray[np.int64]
    # How many special tokens the template wrote into each text. Any more came from the data.
    marker_counts: NDArray[np.int64]
    # Where the data of one text spells special tokens. It is asked rarely, so it may be slow.
    find_control_text: Callable[[int], list[Span]]

    @staticmethod
    def in_row_order(parts: Sequence["Texts"]) -> "Texts":
        """Join parts. The texts of one row keep their order."""
        none = np.empty(0, np.int64)
        sizes = [len(part.texts) for part in parts]
        firsts = np.cumsum([0, *sizes])
        rows = np.concatenate([none, *(part.rows for part in parts)])
        order = np.argsort(rows, kind="stable")
        spans = np.concatenate([none.reshape(0, 3), *(part.spans for part in parts)])
        spans[:, 0] += np.repeat(firsts[:-1], [len(part.spans) for part in parts])
        spans[:, 0] = np.argsort(order)[spans[:, 0]]
        texts = [text for part in parts for text in part.texts]

        def find_control_text(number: int) -> list[Span]:
            part = int(np.searchsorted(firsts, order[number], side="right")) - 1
            return parts[part].find_control_text(int(order[number] - firsts[part]))

        return Texts(
            texts=[texts[number] for number in order.tolist()],
            rows=rows[order],
            spans=spans[np.argsort(spans[:, 0], kind="stable")],
            marker_counts=np.concatenate([none, *(part.marker_counts for part in parts)])[order],
            find_control_text=find_control_text,
        )

    def spans_of(self, number: int) -> NDArray[np.int64]:
        """The trained spans of one text, as starts and ends. Spans must be in text order."""
        first, last = np.searchsorted(self.spans[:, 0], [number, number + 1])
        return self.spans[first:last, 1:]
