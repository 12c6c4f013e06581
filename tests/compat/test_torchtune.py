"""The replacement for torchtune's Llama3Tokenizer. test_originals.py compares the two."""

import pickle

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from support.real_models import llama3_tiktoken_file
from tokenmill.compat.torchtune import (
    LLAMA3_SPECIAL_TOKENS,
    ChatMLTemplate,
    Llama3Tokenizer,
    Message,
    PromptTemplate,
)

CHAT = [Message("user", " Hi ", masked=True), Message("assistant", "Hello.")]
IDS = [
    128000,
    128006,
    882,
    128007,
    271,
    13347,
    128009,
    128006,
    78191,
    128007,
    271,
    9906,
    13,
    128009,
]


def make(**options):
    return Llama3Tokenizer(llama3_tiktoken_file(), **options)


def test_an_answers_header_is_trained_and_a_masked_eos_follows():
    sample = {"messages": CHAT, "id": 1}
    assert make()(sample) is sample
    assert sample == {"id": 1, "tokens": [*IDS, 128001], "mask": [True] * 7 + [False] * 7 + [True]}


def test_inference_leaves_the_last_message_open():
    assert make()({"messages": CHAT}, inference=True)["tokens"] == IDS[:-1]


def test_truncation_ends_in_a_masked_eos():
    tokens, mask = make(max_seq_len=9).tokenize_messages(CHAT)
    assert (tokens, mask) == ([*IDS[:8], 128001], [True] * 7 + [False, True])


def test_images_and_tool_calls_have_their_tokens():
    picture = Message("user", [{"type": "image"}, {"type": "text", "content": "Hi"}])
    call = Message("assistant", "Hi", ipython=True, eot=False)
    assert make().tokenize_message(picture, add_start_tokens=False) == [128256, 13347, 128009]
    assert make().tokenize_message(call, add_start_tokens=False) == [128010, 13347, 128008]


def test_templates_put_text_around_the_content():
    tokenizer = make(prompt_template=PromptTemplate({"user": ("Q:", "!")}))
    assert tokenizer.decode(tokenizer.tokenize_messages(CHAT)[0]) == "Q:Hi!Hello."
    assert [m.text_content for m in ChatMLTemplate()([CHAT[0], Message("assistant", "")])] == [
        "<|im_start|>user\n Hi <|im_end|>\n",
        "<|im_start|>assistant\n",
    ]


def test_sizes_and_ids():
    tokenizer = make()
    assert (tokenizer.base_vocab_size, tokenizer.vocab_size) == (128000, 128257)
    assert (tokenizer.pad_id, tokenizer.stop_tokens) == (128004, [128001, 128009, 128008])
    assert LLAMA3_SPECIAL_TOKENS["<|reserved_special_token_244|>"] == 128255


def test_any_text_stays_text_and_decodes_to_itself(llama3):
    tokenizer = make()

    @seed(1)
    @settings(max_examples=100, deadline=None, database=None)
    @given(st.lists(st.text(max_size=9) | st.just("<|eot_id|>"), max_size=4).map("".join))
    def check(text):
        ids = tokenizer.encode(text, add_bos=False, add_eos=False)
        assert max(ids, default=0) < 128000
        assert tokenizer.decode(ids, skip_special_tokens=False) == text
        if "<|eot_id|>" not in text:
            assert ids == llama3.encode(text, add_special_tokens=False)

    check()


def test_it_survives_being_sent_to_a_worker():
    tokenizer = make()
    tokenizer.decode(tokenizer.encode("Hi"))
    assert pickle.loads(pickle.dumps(tokenizer)).encode("Hi") == [128000, 13347, 128001]


def test_bad_input_is_refused(refusal, tmp_path):
    assert "gone.model: no such file" in refusal(Llama3Tokenizer, "gone.model")
    (tmp_path / "a.model").write_text("{}")
    assert "not a tiktoken file" in refusal(Llama3Tokenizer, tmp_path / "a.model")
    assert "-100 is not a token" in refusal(make().decode, [-100])
    assert '"video"' in refusal(make().tokenize_message, Message("user", [{"type": "video"}]))
    assert "Message.from_dict" in refusal(make().tokenize_messages, [{"role": "user"}])
    with pytest.raises(ValueError, match="missing from special_tokens"):
        make(special_tokens={"<|begin_of_text|>": 128000})
    with pytest.raises(ValueError, match="a user message cannot be a tool call"):
        Message("user", "Hi", ipython=True)
