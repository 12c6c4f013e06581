"""The replacement for LLaMA-Factory's preprocessing. test_originals.py compares the two."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from PIL import Image

from tokenmill.compat.llamafactory import (
    get_template,
    preprocess_packed_supervised_dataset,
    preprocess_supervised_dataset,
    print_supervised_dataset_example,
)

X = -100


def batch(*chats, **columns):
    def messages(texts):
        return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]

    return {
        "prompt": [messages(chat)[:-1] for chat in chats],
        "response": [messages(chat)[-1:] for chat in chats],
        **{name: [""] * len(chats) for name in ("system", "tools")},
        "images": [[] for _ in chats],
    } | columns


def arguments(cutoff_len=1024, train_on_prompt=False):
    return SimpleNamespace(
        cutoff_len=cutoff_len, reserved_label_len=1, train_on_prompt=train_on_prompt
    )


def digits(efficient_eos):
    """A third-party template, in which each digit is its own id."""

    def encode_multiturn(tokenizer, messages, *settings):
        ids = [list(map(int, message["content"])) for message in messages]
        return list(zip(ids[::2], ids[1::2], strict=True))

    return SimpleNamespace(encode_multiturn=encode_multiturn, efficient_eos=efficient_eos)


def processor(**settings):
    return SimpleNamespace(
        image_processor=lambda image, return_tensors: {"pixel_values": [np.array(image)]},
        **settings,
    )


@pytest.mark.parametrize(
    ("efficient_eos", "train_on_prompt", "ids", "labels"),
    [
        (False, False, [3, 4, 5, 6, 7, 8], [X, X, 5, X, X, 8]),
        (True, False, [3, 4, 5, 6, 7, 8, 2], [X, X, 5, 2, X, 8, 2]),
        (True, True, [3, 4, 5, 6, 7, 8, 2], [3, 4, 5, 6, 7, 8, 2]),
    ],
)
def test_prompts_are_masked_and_an_efficient_eos_labels_the_next(
    llama2, efficient_eos, train_on_prompt, ids, labels
):
    examples, settings = batch(["34", "5", "67", "8"]), arguments(train_on_prompt=train_on_prompt)
    made = preprocess_supervised_dataset(examples, digits(efficient_eos), llama2, None, settings)
    assert made == {"input_ids": [ids], "attention_mask": [[1] * len(ids)], "labels": [labels]}


def test_llama_3_stops_with_its_own_token_and_the_tokenizer_is_unchanged(load):
    tokenizer = load("llama3", eos_token="<|end_of_text|>")
    template = get_template("llama3", tokenizer)
    examples = batch(["Sky colour?", "Blue.", "Grass?", "Green."], system=["Be brief."])
    made = preprocess_supervised_dataset(examples, template, tokenizer, None, arguments())
    assert made["labels"] == [[X] * 21 + [10544, 13, 128009] + [X] * 12 + [20147, 13, 128009]]
    assert tokenizer.eos_token_id == 128001


def test_invalid_rows_are_dropped_with_a_warning(llama2):
    examples = batch(["3", "4", "5"], ["3", "4"], ["5", "6"])
    examples["response"][2] *= 2
    with pytest.warns(UserWarning, match="Dropped 2 invalid rows, first row 1"):
        made = preprocess_supervised_dataset(examples, digits(False), llama2, None, arguments())
    assert made["input_ids"] == [[3, 4]]


def test_packing_warns_of_untrained_rows_and_the_remainder(llama2):
    examples = batch(["3333", "4"], ["56", "789"])
    with pytest.warns(UserWarning, match="1 row with nothing to train and a remainder of 2 tokens"):
        made = preprocess_packed_supervised_dataset(examples, digits(True), llama2, arguments(3))
    assert made["input_ids"] == [[3, 4, 5], [6, 7, 8]]
    assert made["labels"] == [[X, 4, 2], [X, 7, 8]]


def test_llava_gets_an_image_marker_and_the_examples_are_unchanged(llama2):
    examples = batch(["Hi", "Hello"], ["Hi", "Hello"], images=[[Image.new("RGB", (2, 2))], []])
    before = copy.deepcopy(examples)
    template = get_template("vicuna", llama2, default_system="")
    made = preprocess_supervised_dataset(examples, template, llama2, processor(), arguments())
    assert llama2.decode(made["input_ids"][0]) == "USER: <image>Hi ASSISTANT: Hello</s>"
    assert [(p.shape, p.min()) for p in made["pixel_values"]] == [
        ((2, 2, 3), 0),
        ((100, 100, 3), 255),
    ]
    assert examples == before


def test_paligemma_starts_with_untrained_image_tokens(load, llama2, refusal):
    tokenizer = load("llama2")
    tokenizer.add_tokens(["<image>"])
    call = batch(["3", "4"]), digits(False), tokenizer, processor(image_seq_length=2), arguments()
    made = preprocess_supervised_dataset(*call)
    assert made["input_ids"] == [[32000, 32000, 3, 4]]
    assert (made["labels"], made["token_type_ids"]) == ([[X, X, X, 4]], [[0, 0, 1, 1]])
    assert "no <image> token" in refusal(
        preprocess_supervised_dataset, *call[:2], llama2, *call[3:]
    )


def test_a_row_keeps_within_the_cutoff_and_has_a_label_for_each_id(llama2):
    template = get_template("gemma", llama2)
    turn = st.tuples(st.text("ab c", max_size=30), st.text("ab c", min_size=1, max_size=30))

    @seed(1)
    @settings(max_examples=60, deadline=None, database=None)
    @given(st.lists(turn, min_size=1, max_size=3), st.integers(1, 120))
    def check(turns, cutoff):
        examples = batch([text for turn in turns for text in turn])
        made = preprocess_supervised_dataset(examples, template, llama2, None, arguments(cutoff))
        [ids], [labels] = made["input_ids"], made["labels"]
        assert len(ids) <= cutoff + 1
        assert all(label in (X, 2, id_) for id_, label in zip(ids, labels, strict=True))

    check()


def test_tools_and_calls_are_written_as_text(llama2):
    examples = batch(["Hi", ""], tools=['[{"name": "lamp"}]'])
    examples["response"] = [
        [{"role": "function", "content": '{"name":"lamp","arguments":{"id":2}}'}]
    ]
    made = preprocess_supervised_dataset(
        examples, get_template("default", llama2), llama2, None, arguments()
    )
    assert '\n{"name": "lamp"}\n' in llama2.decode(made["input_ids"][0])
    trained = [label for label in made["labels"][0] if label != X]
    assert llama2.decode(trained) == 'Action: lamp\nAction Input: {"id": 2}</s>'


def test_the_printer_shows_ids_and_text(llama2, capsys):
    print_supervised_dataset_example({"input_ids": [697, 1023, 2], "labels": [X, 1023, 2]}, llama2)
    assert capsys.readouterr().out == (
        "input_ids:\n[697, 1023, 2]\ninputs:\none two</s>\n"
        "label_ids:\n[-100, 1023, 2]\nlabels:\ntwo</s>\n"
    )


def test_bad_input_is_refused(llama2, refusal):
    def preprocess(examples, name="default"):
        template = get_template(name, llama2)
        return refusal(preprocess_supervised_dataset, examples, template, llama2, None, arguments())

    assert 'Did you mean "llama3"?' in refusal(get_template, "llama-3", llama2)
    assert "<|im_end|>, which this tokenizer does not have" in refusal(get_template, "qwen", llama2)
    assert "default_system=" in preprocess(batch(["a", "b"]), "alpaca")
    assert 'no column "response"' in preprocess({"prompt": []})
    agent = batch(["a", "b"], response=[[{"role": "agent", "content": "b"}]])
    assert 'row 1 of the batch: message 2 has the role "agent"' in preprocess(agent)
    call = batch(["a", "b"], response=[[{"role": "function", "content": "lamp()"}]])
    assert "message 2 is not a function call" in preprocess(call)
