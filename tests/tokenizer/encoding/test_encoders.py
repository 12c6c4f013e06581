"""Native encoders and labels from character counts, against `tokenizers` and its offsets."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO, TextIOWrapper
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer
from transformers import AutoTokenizer

import tokenmill
from support.awkward_text import awkward_text
from support.real_models import model_folder
from support.tiny import TINY_MODEL, chat, read_rows, trained_runs, turns
from tokenmill._base.texts import Texts
from tokenmill._labelling.encoding import TextEncoder
from tokenmill._tokenizer.encoding import Encoders, encoders, native
from tokenmill._tokenizer.encoding.bare import BareEncoder
from tokenmill._tokenizer.encoding.definition import Definition
from tokenmill._tokenizer.loading import load_model


def with_prefix_spaces(folder, tmp_path):
    """Llama 2 as transformers 4 saved it, which puts a space after every special token."""
    definition = json.loads((folder / "tokenizer.json").read_bytes())
    steps = [
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]
    definition |= {"normalizer": {"type": "Sequence", "normalizers": steps}, "pre_tokenizer": None}
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    return tmp_path / "tokenizer.json"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("llama3", "fastokens"),
        ("qwen3", "fastokens"),
        ("gemma3", "gigatoken"),
        ("llama2", "gigatoken"),
        ("llama2 with prefix spaces", "gigatoken"),
    ],
)
def test_any_span_gets_the_tokens_that_the_offsets_give(name, expected, tmp_path):
    folder = model_folder(name.split()[0])
    model = load_model(with_prefix_spaces(folder, tmp_path) if " " in name else folder)
    loaded = Encoders(model)
    encoder, fast = TextEncoder(model, loaded, []), loaded.fast()
    assert fast.name == expected
    tokenizer = Tokenizer.from_buffer(model.tokenizer_json)
    tokenizer.post_processor = None
    special = next(token.content for token in model.added_tokens if token.special)
    pieces = st.lists(awkward_text | st.just(special), min_size=3, max_size=3)

    @settings(max_examples=150)
    @given(st.lists(pieces, min_size=1, max_size=4))
    def check(rows):
        spans = [(n, len(a), len(a + b)) for n, (a, b, _) in enumerate(rows)]
        numbers = np.arange(len(rows))
        texts = Texts(list(map("".join, rows)), numbers, np.array(spans), numbers * 0, lambda _: [])
        tokens = encoder.encode(texts, fast).tokens
        for (number, start, end), text in zip(spans, texts.texts, strict=True):
            encoding, sample = tokenizer.encode(text), tokens.sample(number)
            assert sample.ids.tolist() == encoding.ids
            overlaps = [a < end and b > start and start < end for a, b in encoding.offsets]
            assert sample.trained.tolist() == overlaps

    check()


merge_parts = st.text('",[]\\\n a▁#', min_size=1, max_size=3)


@given(st.lists(st.tuples(merge_parts, merge_parts), max_size=4), st.sampled_from([None, 2]))
def test_the_lean_form_of_a_tokenizer_has_the_same_merges(merges, indent):
    lean = Definition(json.dumps({"model": {"merges": merges}}, indent=indent).encode()).lean_json()
    has_space = any(" " in a + b for a, b in merges)
    expected = [[a, b] if has_space else f"{a} {b}" for a, b in merges]
    assert json.loads(lean)["model"]["merges"] == expected


def test_escaped_text_gets_no_leading_space_of_its_own():
    theirs = AutoTokenizer.from_pretrained(model_folder("llama2"))
    [sample] = tokenmill.ChatTokenizer(model_folder("llama2"), template="alpaca").encode(
        turns("a</s>b", "c")
    )
    tokens = theirs.convert_ids_to_tokens(sample.input_ids)
    assert (
        "".join(tokens).replace("<0x0A>", "\n")
        == "<s>###▁Instruction:\na</s>b\n\n###▁Response:\nc</s>"
    )
    assert tokens.count("</s>") == 1


def test_a_header_that_swallows_the_answers_spaces_is_not_trained(tmp_path):
    folder = shutil.copytree(TINY_MODEL, tmp_path / "model")
    definition = json.loads((folder / "tokenizer.json").read_bytes())
    definition["added_tokens"][2]["rstrip"] = True
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    (folder / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.content }}{{ '<|im_start|>' if m.role == 'user' else '<|im_end|>' }}{% endfor %}"
    )
    tokenmill.build([chat("a", "  b")], model=folder, output=tmp_path / "out", verify=True)
    [run] = trained_runs(**read_rows(tmp_path / "out")[0])
    assert AutoTokenizer.from_pretrained(folder).decode(run) == "b<|im_end|>"


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google-bert/bert-base-uncased"])
def test_unigram_and_wordpiece_take_the_reference_encoder(built, name):
    try:
        theirs = AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip("needs the Hugging Face Hub")
    report, output = built(
        [{"prompt": "Cafe\u0301 or tea? ", "completion": "Tea."}], model=name, verify=True
    )
    [row] = read_rows(output)
    assert report.encoder == "tokenizers"
    assert row["input_ids"] == theirs("Cafe\u0301 or tea? Tea.")["input_ids"]
    assert trained_runs(**row) == [theirs("Tea.")["input_ids"][name.startswith("google-bert") :]]


def test_a_vocabulary_that_lacks_a_byte_still_gets_a_native_encoder(built, tmp_path):
    """As SmolLM2's does. `tokenizers` skips such a byte, and fastokens refuses its text."""
    folder = shutil.copytree(TINY_MODEL, tmp_path / "model")
    definition = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary = definition["model"]["vocab"]
    vocabulary["unused"] = vocabulary.pop(chr(0x104))
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    theirs = Tokenizer.from_file(str(folder / "tokenizer.json"))
    texts = ["one", "two\x04 words", "three", "four", "\x04five", "six"]
    expected = [theirs.encode(text, add_special_tokens=False).ids for text in texts]

    rows = [{"text": text} for text in texts]
    report, output = built(rows, model=folder, verify=True, no_bos=True, no_eos=True)
    assert report.encoder == "fastokens"
    assert [row["input_ids"] for row in read_rows(output)] == expected
    assert BareEncoder.of_model(load_model(folder), 0).lists(texts) == expected


@pytest.fixture(scope="module")
def llama2_json():
    return load_model(model_folder("llama2")).tokenizer_json


def test_threads_mix_large_and_small_calls_to_gigatoken(llama2_json):
    encode, theirs = native._Gigatoken(llama2_json), Tokenizer.from_buffer(llama2_json)
    text = "Several words, 你好 and a\nline. " * 100
    expected = theirs.encode(text, add_special_tokens=False).ids
    counts = [200, *[1] * 30, 0] * 5
    with ThreadPoolExecutor(3) as pool:
        made = list(pool.map(lambda count: encode([text] * count), counts))
    for count, (ids, offsets) in zip(counts, made, strict=True):
        assert np.array_equal(ids, np.tile(expected, count))
        assert offsets.tolist() == [number * len(expected) for number in range(count + 1)]


def test_gigatokens_cache_of_words_is_given_up_as_it_fills(llama2_json, monkeypatch):
    monkeypatch.setattr(native, "_GIGATOKEN_CHARACTERS_PER_LOAD", 10)
    encode = native._Gigatoken(llama2_json)
    first = encode._tokenizer
    # A batch leaves nothing in it.
    encode(["many words in a batch"] * 100)
    ids, _ = encode(["more than ten characters"])
    assert encode._tokenizer is first
    assert np.array_equal(encode(["more than ten characters"])[0], ids)
    assert encode._tokenizer is not first


def faulty(when):
    """The real encoder, but for texts that hold `when`, whose first id is changed."""

    def load(tokenizer_json):
        real = native._fastokens(tokenizer_json)

        def encode(texts):
            ids, offsets = real(texts)
            ids = ids.copy()
            for text, (start, end) in zip(texts, pairwise(offsets), strict=True):
                if when in text:
                    ids[end - 1 : end] = start % 2 + 100
            return ids, offsets

        return encode

    return lambda _: {"faulty": load}


def test_an_encoder_that_differs_on_hard_text_is_not_used(built, monkeypatch):
    monkeypatch.setattr(encoders, "candidates", faulty("👍"))
    assert built([chat("a", "b")], verify=True)[0].encoder == "tokenizers"


def test_verify_names_the_row_on_which_an_encoder_is_wrong(built, monkeypatch):
    monkeypatch.setattr(encoders, "candidates", faulty("quokka"))
    with pytest.raises(
        tokenmill.TokenmillError, match=r"data.jsonl:2: the fast path gave other ids"
    ):
        built([{"text": "a"}, {"text": "a quokka"}], verify=True)


def test_a_spot_check_that_fails_sends_the_build_down_the_reference_path(built, monkeypatch):
    rows = [{"text": "a quokka"}, {"text": "b"}]
    _, right = built(rows)
    monkeypatch.setattr(encoders, "candidates", faulty("quokka"))
    monkeypatch.setattr("tokenmill._pipeline.workers._WORTH_A_NATIVE_ENCODER", 0)
    report, output = built(rows)
    assert [warning.code for warning in report.warnings] == ["fast_path_off"]
    assert read_rows(output) == read_rows(right)


def test_an_evaluation_set_on_a_pipe_still_holds_on_the_reference_path(built, monkeypatch):
    held = "five words make an overlap"
    monkeypatch.setattr(encoders, "candidates", faulty("quokka"))
    monkeypatch.setattr("tokenmill._pipeline.workers._WORTH_A_NATIVE_ENCODER", 0)
    monkeypatch.setattr("sys.stdin", TextIOWrapper(BytesIO(json.dumps({"text": held}).encode())))
    report, _ = built([{"text": "a quokka"}, {"text": held}], exclude=["-"])
    assert "fast_path_off" in [warning.code for warning in report.warnings]
    assert report.dropped == {"excluded": 1}


def test_a_chat_tokenizer_checks_some_of_its_rows_too(monkeypatch):
    monkeypatch.setattr(encoders, "candidates", faulty("quokka"))
    monkeypatch.setattr("tokenmill._api.chat_tokenizer._TOKENS_BEFORE_NATIVE", 0)
    tokenizer = tokenmill.ChatTokenizer(TINY_MODEL)
    tokenizer({"text": ["a"] * 1500})
    with pytest.raises(tokenmill.TokenmillError, match="row 548 of the batch: the fast path"):
        tokenizer({"text": ["a quokka"] * 1000})


def test_a_build_needs_no_native_encoder(built, monkeypatch):
    _, right = built([chat("a", "b")], verify=True)
    monkeypatch.setattr(native, "find_spec", lambda _: None)
    report, output = built([chat("a", "b")], verify=True)
    assert (report.encoder, read_rows(output)) == ("tokenizers", read_rows(right))
