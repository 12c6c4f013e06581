"""Run by test_originals.py, with torchtune 0.6.1 on the path."""

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from torchtune import data
from torchtune.models.llama3 import _tokenizer as original

from support.real_models import llama3_tiktoken_file
from tokenmill.compat import torchtune as ours

THEIRS = original.Llama3Tokenizer(str(llama3_tiktoken_file()))
OURS = ours.Llama3Tokenizer(str(llama3_tiktoken_file()))

MARKERS = [" ", "\n\n", "\x1c", "'S", "<|eot_id|>", "<|image|>", "<|x|>", "\ud83d", "\ude00", "123"]
texts = st.lists(st.text(max_size=8) | st.sampled_from(MARKERS), max_size=5).map("".join)
text_parts = texts.map(lambda text: {"type": "text", "content": text})
flags = {"masked": st.booleans(), "eot": st.booleans()}
ordinary = {
    "role": st.sampled_from(["system", "user", "assistant", "ipython"]),
    "content": texts | st.lists(text_parts | st.just({"type": "image"}), max_size=3),
}
call = {"role": st.just("assistant"), "content": texts, "ipython": st.just(True)}
messages = st.fixed_dictionaries(ordinary, optional=flags) | st.fixed_dictionaries(
    call, optional=flags
)
tags = st.dictionaries(st.sampled_from(["user", "assistant"]), st.tuples(texts, texts))


def template_from(module, kind):
    if kind == "chatml":
        return module.ChatMLTemplate()
    return None if kind is None else module.PromptTemplate(kind)


def test_attributes_are_equal():
    assert ours.LLAMA3_SPECIAL_TOKENS == original.LLAMA3_SPECIAL_TOKENS
    names = [name for name in vars(THEIRS) if not name.startswith("_") and name != "tt_model"]
    for name in [*names, "vocab_size", "base_vocab_size"]:
        assert getattr(OURS, name) == getattr(THEIRS, name), name


def test_other_special_tokens_are_used():
    special = {token: id_ + 7 for token, id_ in original.LLAMA3_SPECIAL_TOKENS.items()}
    one, other = (m.Llama3Tokenizer(str(llama3_tiktoken_file()), special) for m in (ours, original))
    chat = [data.Message("user", "Hi")]
    assert one.vocab_size == other.vocab_size
    assert one.tokenize_messages(chat) == other.tokenize_messages(chat)


# Before the long texts, the reference encoder is at work; after them, a native one.
@pytest.mark.parametrize("stage", ["at first", "after long texts"])
def test_tokens_masks_and_decoded_text_are_equal(stage):
    if stage == "after long texts":
        for text in (
            "ab" * 30_001,
            " " * 25_001 + "x",
            "a " + "你" * 25_002,
            "some words " * 40_000,
        ):
            assert OURS.encode(text) == THEIRS.encode(text)

    @seed(1)
    @settings(max_examples=300, deadline=None, database=None)
    @given(
        st.lists(messages, max_size=4),
        st.none() | st.just("chatml") | tags,
        st.none() | st.integers(0, 60),
        st.sampled_from([ours, data]),
        st.booleans(),
        st.booleans(),
    )
    def check(chat, template, max_seq_len, objects, first, second):
        OURS.max_seq_len = THEIRS.max_seq_len = max_seq_len
        OURS.prompt_template = template_from(objects, template)
        THEIRS.prompt_template = template_from(data, template)
        mine, theirs = (list(map(module.Message.from_dict, chat)) for module in (objects, data))
        expected = THEIRS({"messages": theirs, "id": 1}, inference=first)
        assert OURS({"messages": mine, "id": 1}, inference=first) == expected
        tokens = expected["tokens"]
        assert OURS.decode(tokens, first, second) == THEIRS.decode(tokens, first, second)
        options = {"add_start_tokens": first, "add_end_tokens": second}
        for one, other in zip(mine, theirs, strict=True):
            assert OURS.tokenize_message(one, **options) == THEIRS.tokenize_message(
                other, **options
            )
            text = other.text_content
            assert OURS.encode(text, first, second) == THEIRS.encode(text, first, second)

    check()


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.integers(0, 128010) | st.sampled_from([128001, 128006, 128007, 271]), max_size=9),
    st.booleans(),
    st.booleans(),
)
def test_any_ids_decode_equally(ids, truncate, skip):
    assert OURS.decode(ids, truncate, skip) == THEIRS.decode(ids, truncate, skip)
