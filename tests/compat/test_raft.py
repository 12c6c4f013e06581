"""The replacement for llama-recipes' RAFT dataset."""

import importlib.machinery
import importlib.util
import json
from types import SimpleNamespace

import datasets
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from support.shared_data import shared
from support.tiny import TINY_MODEL
from tokenmill.compat import raft
from tokenmill.compat.raft import get_custom_dataset, raft_tokenize, tokenize_dialog

DIALOG = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Sky colour?"},
    {"role": "assistant", "content": "Blue."},
    {"role": "user", "content": "Grass?"},
    {"role": "assistant", "content": "Green."},
]


def trained(sample):
    return [label for label in sample["labels"] if label != -100]


def numbered(count):
    return [
        {"id": n, "instruction": f"Doc {n}\nWhich?", "cot_answer": f"It is {n}."}
        for n in range(count)
    ]


def config_for(folder, rows, **prompts):
    (folder / "raft.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return SimpleNamespace(data_path=str(folder / "raft.jsonl"), **prompts)


def test_llama_3_trains_the_answers_and_their_stop_tokens(llama3):
    sample = tokenize_dialog(DIALOG, llama3)
    assert sample["input_ids"] == llama3.apply_chat_template(DIALOG, return_dict=True)["input_ids"]
    assert sample["labels"] == [-100] * 21 + [10544, 13, 128009] + [-100] * 12 + [20147, 13, 128009]
    assert sample["attention_mask"] == [1] * 39


def test_llama_2_has_the_system_text_inside_the_first_question(llama2):
    sample = tokenize_dialog(DIALOG, llama2)
    text = "<s>[INST] <<SYS>>\nBe brief.\n<</SYS>>\n\nSky colour? [/INST] Blue. </s>"
    text += "<s>[INST] Grass? [/INST] Green. </s>"
    assert sample["input_ids"] == llama2.encode(text, add_special_tokens=False)
    assert llama2.convert_ids_to_tokens(trained(sample)) == [
        "▁Blue",
        ".",
        "▁",
        "</s>",
        "▁Green",
        ".",
        "▁",
        "</s>",
    ]


def test_our_prompt_has_the_question_then_the_documents_then_the_markers(llama3):
    sample = raft_tokenize({"instruction": "First\nSecond\nWhich?", "output": "Blue."}, llama3)
    text = llama3.decode(sample["input_ids"])
    parts = ["Which?", "['First', 'Second']", "##begin_quote##", "##end_quote##", "<ANSWER>:"]
    assert sorted(parts, key=text.index) == parts
    assert trained(sample) == [10544, 13, 128009]


def test_a_users_own_prompts_give_the_chat_templates_ids(llama3):
    line = st.text("ab {}'\"é你\\", min_size=1, max_size=10).filter(str.strip)

    @seed(1)
    @settings(max_examples=40, deadline=None, database=None)
    @given(st.lists(line, max_size=3), line, line)
    def check(documents, question, answer):
        pair = {"instruction": "\n".join([*documents, question]), "output": answer}
        sample = raft_tokenize(
            pair, llama3, system_prompt="S", user_prompt="{context} {x} {question}"
        )
        turns = {"system": "S", "user": f"{documents} {{x}} {question}", "assistant": answer}
        dialog = [{"role": role, "content": text} for role, text in turns.items()]
        assert (
            sample["input_ids"] == llama3.apply_chat_template(dialog, return_dict=True)["input_ids"]
        )
        assert llama3.decode(trained(sample)) == answer.strip() + "<|eot_id|>"

    check()


@pytest.mark.parametrize(("count", "ratio"), [(10, 0.8), (10, 0.7), (300, 0.9), (2, 0.5)])
def test_the_split_is_that_of_train_test_split(llama2, tmp_path, count, ratio):
    rows = numbered(count)
    expected = datasets.Dataset.from_list(rows).train_test_split(1 - ratio, shuffle=True, seed=42)
    for split in ("train", "test"):
        made = get_custom_dataset(config_for(tmp_path, rows), llama2, split, ratio)
        assert made.select_columns(list(rows[0])).to_list() == expected[split].to_list()


@pytest.mark.parametrize(("name", "ending"), [("llama3", "<|eot_id|>"), ("llama2", " </s>")])
def test_only_the_answer_is_trained_in_real_data(name, ending, request, tmp_path):
    tokenizer, file = request.getfixturevalue(name), str(shared("shapes/raft_en.jsonl"))
    whole = datasets.Dataset.from_json(file, cache_dir=str(tmp_path))
    for split, expected in whole.train_test_split(1 - 0.8, shuffle=True, seed=42).items():
        made = get_custom_dataset(SimpleNamespace(data_path=file), tokenizer, split)
        assert made.select_columns(whole.column_names).to_list() == expected.to_list()
        for row in made:
            answer = trained(row)
            assert tokenizer.decode(answer) == row["cot_answer"].strip() + ending
            assert row["input_ids"][-len(answer) :] == answer == row["labels"][-len(answer) :]


def test_much_data_gives_the_same_ids_as_little(load, tmp_path):
    tokenizer = load("llama2")
    rows = [
        row | {"instruction": "some words " * 700 + row["instruction"]} for row in numbered(100)
    ]
    expected = raft_tokenize({**rows[0], "output": rows[0]["cot_answer"]}, tokenizer)
    dataset = get_custom_dataset(config_for(tmp_path, rows), tokenizer, "train", 0.99)
    [made] = (row for row in dataset if row["id"] == 0)
    assert {name: made[name] for name in expected} == expected


def test_it_works_when_loaded_by_path_with_prompts_from_the_config(llama2, tmp_path):
    loader = importlib.machinery.SourceFileLoader("raft.py", raft.__file__)
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader("raft.py", loader))
    loader.exec_module(module)
    (tmp_path / "a.json").write_text(
        json.dumps([numbered(1)[0], numbered(1)[0] | {"id": "x"}], indent=1)
    )
    prompts = {"system_prompt": "S", "user_prompt": "{question}{context}"}
    config = SimpleNamespace(data_path=tmp_path / "a.json", **prompts)
    [row] = module.get_custom_dataset(config, llama2, "test")
    text = "<s>[INST] <<SYS>>\nS\n<</SYS>>\n\nWhich?['Doc 0'] [/INST] It is 0. </s>"
    assert row["input_ids"] == llama2.encode(text, add_special_tokens=False)
    assert row["output"] == "It is 0."


@pytest.mark.parametrize(
    ("last", "arguments", "message"),
    [
        ({"instruction": "D\nQ"}, ["train"], 'raft.jsonl:5: the row has no "cot_answer"'),
        (
            {"instruction": "D\nQ", "cot_answer": None},
            ["test"],
            'raft.jsonl:5: "cot_answer" is empty',
        ),
        (3, ["train"], "raft.jsonl:5: the row is a number"),
        (numbered(1)[0], ["validation"], 'there is no split "validation"'),
        (numbered(1)[0], ["train", 1], "split_ratio cannot be 1"),
        (numbered(1)[0], ["train", 0.01], "none of its 5 rows to train on"),
        (numbered(1)[0], ["train", 0.8, "S", "{question}"], "user_prompt has no {context}"),
    ],
)
def test_bad_input_is_refused(refusal, llama2, tmp_path, last, arguments, message):
    config = config_for(tmp_path, [*numbered(4), last])
    assert message in refusal(get_custom_dataset, config, llama2, *arguments)


def test_a_dialog_with_no_answer_is_refused(refusal, llama2):
    assert "no answer" in refusal(tokenize_dialog, DIALOG[:2], llama2)


@pytest.mark.parametrize("dropout", [None, 0.9])
def test_what_the_caller_set_on_its_tokenizer_neither_matters_nor_changes(dropout):
    tokenizer = AutoTokenizer.from_pretrained(TINY_MODEL)
    expected = tokenize_dialog(DIALOG, AutoTokenizer.from_pretrained(TINY_MODEL))
    backend = tokenizer.backend_tokenizer
    backend.enable_truncation(4)
    backend.enable_padding(length=500)
    backend.model.dropout = dropout
    before = backend.to_str()
    assert tokenize_dialog(DIALOG, tokenizer) == expected
    assert backend.to_str() == before
