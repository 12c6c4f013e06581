"""What planning knows of each row's text, to find near copies and to keep groups in one split."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenmill._base.layout import Hashes
from tokenmill._base.tokens import Flags

# A row of this matrix is one input row's sketch: 122 bytes, or 142 for a pair. Its columns are
# TEXT, CONTEXT, SYSTEM, WEIGHT and TAG, and then a group for the answers, or one for each side.
Sketches = NDArray[np.uint16]

# A column of a MinHash holds the lowest 4 bits of each of 4 values.
BITS_PER_VALUE, VALUES_PER_COLUMN = 4, 4
# These are the MinHash of the row's text without its system prompt, a smaller one of the part that
# is not a trained answer, and one of the system prompt.
TEXT, CONTEXT, SYSTEM = slice(0, 32), slice(32, 40), slice(40, 48)
# This column has the system prompt's share of all the row's text.
WEIGHT, FULL_WEIGHT = 48, 0xFFFF
# This hashes what two copies must share exactly: their images, and their good or bad label.
TAG = slice(49, 51)
# A group has the answers' MinHash, and the hashes of a short answer with and without its last
# word. Those two are 0 if the answers are long.
ANSWER, SHORT, SHORT_BUT_A_WORD, GROUP_COLUMNS = slice(0, 8), 8, 9, 10


class Prompts(Struct, frozen=True):
    """Each row that has samples has a value here, if the build may hold rows out."""

    # These hash the user's first request and the next one. The second is used where the first
    # turns out to be a greeting. Plain text has its own hash in every column.
    first: Hashes
    second: Hashes
    # These are the keys of the answers to those two requests, and of the row's very first answer.
    first_answers: Hashes
    second_answers: Hashes
    openings: Hashes
    is_short: Flags
    # This hashes the value in the column of --validation-by. It is 0 if the row has none.
    values: Hashes
