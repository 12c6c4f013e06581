"""What planning knows of each row's text, to find near copies and to keep groups in one split."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokenmill._base.layout import Hashes

# A row of this matrix is one input row's sketch: 104 bytes, or 124 for a pair. Its columns are
# TEXT, CONTEXT and TAG, and then a group for the answers, or one for each side of a pair.
Sketches = NDArray[np.uint16]

# A column of a MinHash holds the lowest 4 bits of each of 4 values.
BITS_PER_VALUE, VALUES_PER_COLUMN = 4, 4
# The MinHash of all the row's text, and a smaller one of the text that is not a trained answer.
TEXT, CONTEXT = slice(0, 32), slice(32, 40)
# A hash of what two copies must share exactly: their images, and their good or bad label.
TAG = slice(40, 42)
# Within a group: the answers' MinHash, and the hashes of a short answer with and without its last
# word. Those two are 0 if the answers are long.
ANSWER, SHORT, SHORT_BUT_A_WORD, GROUP_COLUMNS = slice(0, 8), 8, 9, 10


@dataclass(frozen=True, slots=True)
class RowKeys:
    """Values for each row that has samples. An array is empty if the build does not need it."""

    # The hash of its prompt, and of its value in the column of --validation-by. 0 if it has none.
    prompts: Hashes
    values: Hashes
    # The sketches, end to end.
    sketches: Sketches
