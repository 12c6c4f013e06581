"""Searching a vocabulary's JSON text gives the same answers as parsing it."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tokenmill._tokenizer.loading.definition.vocabulary import Vocabulary

tokens = st.text('<[">\\/:, 1u\n\x01▁a}', min_size=1, max_size=4)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(tokens, unique=True, max_size=20),
    st.lists(tokens, max_size=5),
    st.sampled_from([None, 2]),
    st.sampled_from([(",", ":"), (", ", " : ")]),
    st.booleans(),
    st.sampled_from([1, 2]),
)
def test_scanning_agrees_with_parsing(present, others, indent, separators, ensure_ascii, step):
    ids = {token: step * index for index, token in enumerate(present)}
    text = json.dumps(ids, indent=indent, separators=separators, ensure_ascii=ensure_ascii)
    vocabulary = Vocabulary(text.encode())
    assert (vocabulary.count, vocabulary.largest_id) == (len(ids), max(ids.values(), default=-1))
    for token in [*others, *present]:
        assert vocabulary.id_of(token) == ids.get(token)
