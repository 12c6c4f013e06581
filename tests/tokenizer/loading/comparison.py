"""Asserts that a loaded model encodes as a transformers tokenizer does."""

from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from tokenmill._tokenizer.loading import load_model

AWKWARD = [
    "",
    " ",
    "Hello World. It's the cat, they'RE on the mat 2024 12345",
    "  the cat  sat   on \n\n the\tmat \r\n ",
    "café cafe\u0301 ﬁ Ａ１ İß\u00a0\u200b",
    "你好 世界 नमस्ते 👍 👩\u200d👧 \U00020000\x00",
    '▁the ▁▁cat Ġ ##s <0x41> <b> [x] "quoted" back\\slash',
]


def assert_same_ids(model, reference):
    tokenizer = Tokenizer.from_buffer(model.tokenizer_json)
    added = [token.content for token in model.added_tokens]
    markers = list(dict.fromkeys([*added[:6], *added[-6:], *model.named_tokens.values()]))

    def check(text):
        plain = reference.encode(text, add_special_tokens=False)
        usual = reference.encode(text)
        assert tokenizer.encode(text, add_special_tokens=False).ids == plain, text
        assert tokenizer.encode(text).ids == usual, text
        assert [*model.prefix_ids, *plain, *model.suffix_ids] == usual, text

    for text in [*AWKWARD, *(f"{m}the{m} cat {m}\n{m}{m}  sat{m.upper()}" for m in markers)]:
        check(text)
    piece = st.sampled_from([*markers, *AWKWARD, "the", "\n"]) | st.text(max_size=6)
    texts = st.lists(piece, max_size=6).map("".join)
    settings(max_examples=25, derandomize=True, deadline=None, database=None)(
        given(texts)(lambda text: check(text))
    )()
    return tokenizer


def assert_same_tokenizer(model, reference):
    tokenizer = assert_same_ids(model, reference)
    assert model.named_tokens == reference.special_tokens_map
    assert [tuple(token) for token in model.added_tokens] == [
        (id_, t.content, t.special, t.lstrip, t.rstrip, t.normalized, t.single_word)
        for id_, t in sorted(reference.added_tokens_decoder.items())
    ]
    assert model.vocabulary_size == len(reference)
    ids = reference.encode(AWKWARD[3] + AWKWARD[5])
    assert tokenizer.decode(ids, False) == reference.backend_tokenizer.decode(ids, False)


def load_and_compare(folder):
    model = load_model(folder)
    assert_same_tokenizer(model, AutoTokenizer.from_pretrained(folder, trust_remote_code=False))
    return model


def codes(model):
    return [concern.code for concern in model.concerns]


def encode(model, text):
    return Tokenizer.from_buffer(model.tokenizer_json).encode(text).ids
