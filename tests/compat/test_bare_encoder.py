import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tokenmill._tokenizer.encoding import Encoder
from tokenmill._tokenizer.loading import load_model
from tokenmill.compat._support.loaded_tokenizer import bare_encoder


@pytest.mark.parametrize("name", ["gpt2", "llama2"])
def test_native_ids_are_the_tokenizers(name, load, folder_of):
    tokenizer, encoder = load(name), Encoder(load_model(folder_of(name)))
    fragments = st.text(max_size=8) | st.sampled_from([" ", "\n", "</s>", "<|endoftext|>", "▁"])

    @seed(1)
    @settings(max_examples=100, deadline=None, database=None)
    @given(st.lists(st.lists(fragments, max_size=5).map("".join), max_size=4))
    def check(texts):
        assert encoder.lists(texts) == [
            tokenizer.encode(t, add_special_tokens=False) for t in texts
        ]

    check()


@pytest.mark.core
def test_a_tokenizer_that_differs_from_its_files_takes_over_with_a_warning(load):
    tokenizer = load("llama2")
    encoder = bare_encoder(tokenizer)
    tokenizer.encode = lambda text, add_special_tokens: [7]
    with pytest.warns(UserWarning, match="the tokenizer is used from now on"):
        assert encoder.lists(["Hello"]) == [[7]]
    assert encoder.lists(["Hello"]) == [[7]]


def test_a_token_added_after_much_text_is_seen(load):
    tokenizer = load("llama2")
    bare_encoder(tokenizer).lists(["many words " * 100] * 700)
    tokenizer.add_tokens(["<new>"])
    assert bare_encoder(tokenizer).lists(["<new>"]) == [[32000]]
