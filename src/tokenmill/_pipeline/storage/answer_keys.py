"""What planning knows of each answer, and what it tells the workers to do about one."""

from enum import IntEnum

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenmill._base.chat import Mask
from tokenmill._base.concerns import BAD_ANSWERS, CONTENT_FAULTS
from tokenmill._base.layout import Counts, Hashes

# The user turned these answers off, with a flag in the data, --train-on last or --untrained.
TURNED_OFF = ("flagged", "not_last", "masked")
# An array stores a reason as its position here. The first stands for an answer that is trained.
REASONS = (
    *("", *TURNED_OFF, "filtered", "excluded", "labelled_bad"),
    *(fault.code for fault in CONTENT_FAULTS),
)
CODE_OF = {reason: code for code, reason in enumerate(REASONS)}
BAD_CODES = frozenset(CODE_OF[fault.code] for fault in BAD_ANSWERS)
# These two codes mark an answer that another row accounts for. It is trained there, or nowhere.
TRAINED_ELSEWHERE, UNTRAINED_ELSEWHERE = 254, 255

Codes = NDArray[np.uint8]


class Standing(IntEnum):
    """How an answer came to be in its row."""

    RESPONSE = 0
    # The row is a whole chat, in which this is the last answer or an earlier one.
    LAST = 1
    EARLIER = 2
    # The row is an agent's run, which may have inherited the answer from another.
    RUN = 3
    SIDE_RUN = 4
    # The row is a request, which repeats the answer as history.
    HISTORY = 5


class AnswerKeys(Struct, frozen=True):
    """These columns find the answers that several rows hold. They contain no text."""

    # The first five have a value for each row: its line, its numbers of answers and of messages,
    # a hash of all of it, and why it is dropped.
    lines: Counts
    counts: NDArray[np.uint16]
    sizes: NDArray[np.uint16]
    wholes: Hashes
    drops: Codes
    # The rest have a value for each answer. Its key hashes it with all its context, but leaves
    # out what clients drop or rewrite between requests: reasoning, call ids and other keys.
    keys: Hashes
    # This hashes the answer with its call ids, and with little or none of its context.
    marks: Hashes
    # This is 0 for an answer that has no reasoning.
    reasoning: NDArray[np.uint32]
    standings: Codes
    reasons: Codes
    # Bit n is set if call n failed. The column is empty without --untrained failed-calls.
    failed_calls: Hashes


class Original(Struct, frozen=True, array_like=True):
    """A response's text as the model wrote it, before a client took its reasoning out."""

    content: str | tuple[str, ...] | None
    reasoning: str | None
    mask: Mask | None
    # These tell another row which of its own stand-ins those in this text are.
    tags: dict[str, int]


class Verdict(Struct, frozen=True):
    """What other rows mean for one row. An answer is known by its position among the row's."""

    # Each answer has a code. With 0, the row's own checks decide.
    codes: bytes
    # If other rows train all that this one would, these are the reason and detail of its drop.
    merged: tuple[str, str] | None
    # An answer that lacks its reasoning has the block file and position of its `Original` here.
    originals: dict[int, tuple[str, int]]
    failed_calls: dict[int, int]
    # Shorter rows that were merged into this one ended with these answers.
    endings: list[int]

    @property
    def is_all_elsewhere(self) -> bool:
        return self.merged is not None and min(self.codes) >= TRAINED_ELSEWHERE
