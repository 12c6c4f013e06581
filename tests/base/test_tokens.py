import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tokenmill._base.tokens import Tokens, offsets_of


@given(st.lists(st.lists(st.booleans(), max_size=6), max_size=6))
def test_trained_counts_are_each_samples_sum(samples):
    trained = np.array([flag for sample in samples for flag in sample], np.bool_)
    offsets = offsets_of(list(map(len, samples)))
    tokens = Tokens(np.zeros(len(trained), np.uint32), trained, offsets)
    assert tokens.trained_counts().tolist() == list(map(sum, samples))
