from random import Random
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tokenmill._base import core
from tokenmill._pipeline.prepare.minhash import VALUES, minhashes

MESSAGES = st.tuples(st.sampled_from(["user", "tool"]), st.text("aAb \n\x0b\x1c好é", max_size=300))


@pytest.mark.core
@given(st.lists(st.lists(MESSAGES, max_size=3), min_size=1, max_size=5))
@example([[("user", "ab" * 5000)], [], [("tool", "".join(map(str, range(3000))))]])
def test_the_core_gives_the_values_that_numpy_gives(texts):
    given = [s for text in texts for message in text for s in message], list(map(len, texts))
    values, sizes = minhashes(*given)
    with patch.object(core, "native", None):
        without = minhashes(*given)
    assert (values.tolist(), sizes.tolist()) == (without[0].tolist(), without[1].tolist())


@pytest.mark.parametrize("length", [20, 150, 3000])
def test_texts_share_values_as_they_share_shingles(length):
    def shingles(text):
        padded = f"#######user{text}"
        return {padded[at : at + 8] for at in range(len(padded) - 7)}

    chance, errors = Random(length), []
    for _ in range(200):
        one = "".join(chance.choices("abcdefghij", k=length))
        other = one[: length * 4 // 5] + "".join(chance.choices("abcdefghij", k=length // 5))
        a, b = minhashes(["user", one, "user", other], [1, 1])[0]
        jaccard = len(shingles(one) & shingles(other)) / len(shingles(one) | shingles(other))
        errors.append((a == b).mean() - jaccard)
    # That is the error of as many independent hash functions, at this similarity.
    assert np.std(errors) < 1.15 * (0.7 * 0.3 / VALUES) ** 0.5
    assert abs(np.mean(errors)) < 0.01
