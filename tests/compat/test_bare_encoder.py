from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tokenmill._tokenizer.encoding import Encoders
from tokenmill._tokenizer.encoding.bare import BareEncoder
from tokenmill._tokenizer.loading import load_model
from tokenmill.compat._support.loaded_tokenizer import bare_encoder


@pytest.mark.parametrize("name", ["gpt2", "llama2"])
def test_native_ids_are_the_tokenizers(name, load, folder_of):
    tokenizer, encoder = load(name), BareEncoder.of_model(load_model(folder_of(name)), 0)
    fragments = st.text(max_size=8) | st.sampled_from([" ", "\n", "</s>", "<|endoftext|>", "▁"])

    @seed(1)
    @settings(max_examples=100, deadline=None, database=None)
    @given(st.lists(st.lists(fragments, max_size=5).map("".join), max_size=4))
    def check(texts):
        assert encoder.lists(texts) == [
            tokenizer.encode(t, add_special_tokens=False) for t in texts
        ]

    check()


def test_a_native_encoder_that_goes_wrong_is_given_up_with_a_warning(folder_of, llama2):
    encoders = Encoders(load_model(folder_of("llama2")))
    if not (fast := encoders.fast()):
        pytest.skip("no native encoder is installed")
    wrong = replace(fast, native=lambda texts: (np.zeros(1, np.uint32), np.arange(2)))
    encoders.fast = lambda: wrong
    encoder = BareEncoder(lambda texts: [[15043]] * len(texts), lambda: encoders, 0)
    with pytest.warns(UserWarning, match="no longer used"):
        assert encoder.lists(["Hello"]) == [[15043]]
    assert encoder.lists(["Hello"]) == [[15043]]


def test_a_token_added_after_much_text_is_seen(load):
    tokenizer = load("llama2")
    bare_encoder(tokenizer).lists(["many words " * 100] * 700)
    tokenizer.add_tokens(["<new>"])
    assert bare_encoder(tokenizer).lists(["<new>"]) == [[32000]]
