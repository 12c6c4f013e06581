"""What whole builds get from the encoder, and what they do when the core is wrong or missing."""

import json
import shutil
from io import BytesIO, TextIOWrapper

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import tokenmill
from support.real_models import model_folder
from support.tiny import TINY_MODEL, chat, read_rows, trained_runs, turns
from tokenmill._base import core
from tokenmill._labelling.native import NativeLabeller
from tokenmill._tokenizer.encoding import Encoder
from tokenmill._tokenizer.encoding.definition import lean_json

merge_parts = st.text('",[]\\\n a▁#', min_size=1, max_size=3)


@given(st.lists(st.tuples(merge_parts, merge_parts), max_size=4), st.sampled_from([None, 2]))
def test_the_lean_form_of_a_tokenizer_has_the_same_merges(merges, indent):
    lean = lean_json(json.dumps({"model": {"merges": merges}}, indent=indent).encode())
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


@pytest.mark.core
def test_verify_names_the_row_on_which_the_encoder_is_wrong(built, monkeypatch):
    definition = json.loads((TINY_MODEL / "tokenizer.json").read_bytes())
    definition["model"]["merges"] = []
    wrong = core.native.Encoder(json.dumps(definition).encode())
    monkeypatch.setattr(Encoder, "native", lambda self: wrong if self._uses_core else None)
    monkeypatch.setattr("tokenmill._pipeline.run.first_difference", lambda *_: None)
    with pytest.raises(tokenmill.TokenmillError, match=r"data.jsonl:2: the "):
        built([{"text": "a"}, {"text": "the"}], verify=True)


def make_the_core_wrong(monkeypatch):
    """It changes an id in each block that holds the word "quokka"."""
    real = NativeLabeller.label

    def label(self, chats, *arguments):
        samples, left = real(self, chats, *arguments)
        if "quokka" in repr(chats):
            samples.tokens.ids[samples.tokens.offsets[:-1] + 1] = 100
        return samples, left

    monkeypatch.setattr(NativeLabeller, "label", label)


@pytest.mark.core
def test_a_spot_check_that_fails_sends_the_build_down_the_reference_path(built, monkeypatch):
    rows = [chat("a quokka", "b"), chat("c", "d")]
    _, right = built(rows)
    make_the_core_wrong(monkeypatch)
    report, output = built(rows)
    assert [warning.code for warning in report.warnings] == ["fast_path_off"]
    assert read_rows(output) == read_rows(right)


@pytest.mark.core
def test_an_evaluation_set_on_a_pipe_still_holds_on_the_reference_path(built, monkeypatch):
    held = "five words make an overlap"
    make_the_core_wrong(monkeypatch)
    monkeypatch.setattr("sys.stdin", TextIOWrapper(BytesIO(json.dumps({"text": held}).encode())))
    report, _ = built([chat("a quokka", "b"), chat(held, "b")], exclude=["-"])
    assert "fast_path_off" in [warning.code for warning in report.warnings]
    assert report.dropped == {"excluded": 1}


@pytest.mark.core
def test_a_chat_tokenizer_checks_some_of_its_rows_too(monkeypatch):
    make_the_core_wrong(monkeypatch)
    tokenizer = tokenmill.ChatTokenizer(TINY_MODEL)
    tokenizer({"messages": [turns("a", "b")] * 1500})
    with pytest.raises(tokenmill.TokenmillError, match="row 548 of the batch: the Rust core"):
        tokenizer({"messages": [turns("a quokka", "b")] * 1100})


@pytest.mark.core
def test_a_build_needs_no_core(built, monkeypatch):
    report, right = built([chat("a", "b")])
    assert report.encoder == "tokenmill"
    monkeypatch.setattr(core, "native", None)
    report, output = built([chat("a", "b")])
    assert (report.encoder, read_rows(output)) == ("tokenizers", read_rows(right))
