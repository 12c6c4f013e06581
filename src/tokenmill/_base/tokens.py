"""Token ids and what is trained, in flat arrays."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

IGNORE = -100

Ids = NDArray[np.uint32]
Flags = NDArray[np.bool_]
Numbers = NDArray[np.int64]
# A token's mark is its part of the chat and, above that, why its answer is not trained.
Marks = NDArray[np.uint8]

# Outputs store the positions in these two lists, so only add to their ends.
PARTS = (
    *("template", "system", "tool_definitions", "user"),
    *("tool_results", "reasoning", "answers", "calls"),
)
WHY_UNTRAINED = (
    *("", "other", "copy", "flagged", "not_last", "masked", "empty_answer", "looping_answer"),
    *("cut_off_answer", "error_value", "refused_call", "harness_text", "misread_answer"),
    "missing_context",
)


def mark_of(part: str, why_untrained: int = 0) -> int:
    return PARTS.index(part) + len(PARTS) * why_untrained


def offsets_of(lengths: Sequence[int] | NDArray[np.integer] | Flags) -> Numbers:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: NDArray[np.integer], lengths: NDArray[np.integer]) -> Numbers:
    """Ranges joined into one array: starts [5, 20] and lengths [2, 1] give [5, 6, 20]."""
    offsets = offsets_of(lengths)
    numbers: Numbers = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
    return numbers


def common_length(one: Ids, other: Ids) -> int:
    both = min(len(one), len(other))
    differs = one[:both] != other[:both]
    return first if both and differs[first := int(differs.argmax())] else both


class Tokens:
    """Many samples, end to end: sample i is ids[offsets[i]:offsets[i + 1]]."""

    def __init__(
        self, ids: Ids, trained: Flags, offsets: Numbers, marks: Marks | None = None
    ) -> None:
        self.ids, self.trained, self.offsets, self._marks = ids, trained, offsets, marks

    @property
    def marks(self) -> Marks:
        """Without a chat, what is trained counts as an answer, and the rest as the user's."""
        if self._marks is not None:
            return self._marks
        return np.where(self.trained, np.uint8(mark_of("answers")), np.uint8(mark_of("user")))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Numbers:
        return np.diff(self.offsets)

    def trained_counts(self) -> Numbers:
        counts = np.zeros(len(self), np.int64)
        filled = self.lengths > 0
        if filled.any():
            counts[filled] = np.add.reduceat(
                self.trained, self.offsets[:-1][filled], dtype=np.int32
            )
        return counts

    def sample(self, number: int) -> "Tokens":
        start, stop = self.offsets[number : number + 2]
        return self._between(start, stop)

    def _between(self, start: int, stop: int) -> "Tokens":
        marks = None if self._marks is None else self._marks[start:stop]
        offsets = np.array([0, stop - start])
        return Tokens(self.ids[start:stop], self.trained[start:stop], offsets, marks)

    def tail(self, number: int, start: int) -> "Tokens":
        """Return a sample without its first tokens."""
        own = self.sample(number)
        return own._between(start, len(own.ids))

    def shared_with_previous(self, number: int) -> int:
        """Count the tokens that a sample can take from the one before it, as a branch of a tree.

        It takes none that it trains, and repeats one, so that each position has one target.
        """
        own = self.sample(number)
        untrained = own.ids[: own.trained.argmax()]
        return max(common_length(self.sample(number - 1).ids, untrained) - 1, 0)

    def pieces(self, starts: Numbers, lengths: Numbers) -> "Tokens":
        """New samples, cut out of the flat arrays."""
        if not len(starts):
            return Tokens.join([])
        # Pieces mostly follow one another, and each unbroken run of them is one copy.
        stops = starts + lengths
        breaks = np.flatnonzero(starts[1:] != stops[:-1])
        runs = list(map(slice, starts[np.append(0, breaks + 1)], stops[np.append(breaks, -1)]))
        return Tokens(
            np.concatenate([self.ids[run] for run in runs]),
            np.concatenate([self.trained[run] for run in runs]),
            offsets_of(lengths),
            None if self._marks is None else np.concatenate([self._marks[run] for run in runs]),
        )

    def take(self, numbers: Numbers) -> "Tokens":
        if np.array_equal(numbers, np.arange(len(self))):
            return self
        return self.pieces(self.offsets[numbers], self.lengths[numbers])

    def sides(self) -> "Tokens":
        """Split each pair into its two sides. A side ends where a run of trained tokens ends."""
        ends = np.flatnonzero(self.trained & ~np.append(self.trained[1:], False)) + 1
        return Tokens(self.ids, self.trained, np.append(0, ends), self._marks)

    def labels(self) -> NDArray[np.int32]:
        return np.where(self.trained, self.ids.view(np.int32), np.int32(IGNORE))

    def equals(self, other: "Tokens") -> bool:
        return (
            np.array_equal(self.offsets, other.offsets)
            and np.array_equal(self.ids, other.ids)
            and np.array_equal(self.trained, other.trained)
        )

    @staticmethod
    def join(parts: Sequence["Tokens"]) -> "Tokens":
        if len(parts) == 1:
            return parts[0]
        has_marks = any(part._marks is not None for part in parts)
        return Tokens(
            np.concatenate([np.empty(0, np.uint32), *(part.ids for part in parts)]),
            np.concatenate([np.empty(0, np.bool_), *(part.trained for part in parts)]),
            offsets_of(np.concatenate([np.empty(0, np.int64), *(part.lengths for part in parts)])),
            np.concatenate([part.marks for part in parts]) if has_marks else None,
        )


class Extras(Struct, frozen=True, omit_defaults=True):
    """What a sample has beside its tokens."""

    is_good: bool | None = None
    margin: float | None = None
    images: tuple[str, ...] = ()
    # This is what the processor gives for each token, beside its id.
    token_types: dict[str, list[int]] = {}
