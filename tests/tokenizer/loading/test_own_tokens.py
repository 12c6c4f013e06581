"""--add-token, --eos-token and a model's stop tokens."""

import shlex

import pytest
from tokenizer.loading.comparison import assert_same_tokenizer, codes
from tokenizer.loading.folders import END, byte_level, write
from transformers import AutoTokenizer

from support.real_models import model_folder
from tokenmill._tokenizer.loading import load_model


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path, tokenizer=byte_level(), tokenizer_config={"eos_token": END})


def test_added_tokens_get_the_ids_that_transformers_gives():
    tokens = ["<|im_start|>", "</s>", "<|im_end|>", "▁the", "<|im_start|>"]
    model = load_model(model_folder("llama2"), add_token=tokens, eos_token="<|im_end|>")
    reference = AutoTokenizer.from_pretrained(model_folder("llama2"))
    reference.add_special_tokens({"extra_special_tokens": tokens, "eos_token": "<|im_end|>"})
    assert_same_tokenizer(model, reference)
    assert model.new_tokens == ("<|im_start|>", "<|im_end|>")
    assert (model.token_id("<|im_end|>"), model.vocabulary_size) == (32001, 32002)


def test_an_ordinary_token_can_be_the_eos(folder):
    model = load_model(folder, eos_token="!")
    assert_same_tokenizer(model, AutoTokenizer.from_pretrained(folder, eos_token="!"))
    assert (model.stop_tokens, model.new_tokens) == (("!",), ())


@pytest.mark.parametrize("token", ["<stop>", "<it's $over>", "<a\\b>"])
def test_the_remedy_for_an_unknown_eos_works_in_a_shell(folder, refusal, token):
    option, added = shlex.split(refusal(folder, eos_token=token).partition("new token: ")[2])
    assert option == "--add-token"
    assert load_model(folder, eos_token=token, add_token=[added]).stop_tokens == (token,)


@pytest.mark.parametrize("token", ["", "\udc80"])
def test_a_token_that_is_not_text_is_refused(folder, refusal, token):
    assert "--add-token needs" in refusal(folder, add_token=[token])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, (END,)),
        ({"generation_config": {"eos_token_id": [600, 0, 2]}}, (END, "<|turn|>", "</s>")),
        ({"generation_config": {"eos_token_id": 2}, "config": {"eos_token_id": 1}}, (END, "</s>")),
        ({"generation_config": {}, "config": {"eos_token_id": 1}}, (END, "<s>")),
        ({"config": {"text_config": {"eos_token_id": 600}}}, (END, "<|turn|>")),
    ],
)
def test_stop_tokens_are_the_eos_and_then_the_configs(folder, files, expected):
    assert load_model(write(folder, **files)).stop_tokens == expected


def test_a_stop_id_that_is_no_special_token_is_reported(folder):
    model = load_model(write(folder, generation_config={"eos_token_id": [40, 9999]}))
    assert model.stop_tokens == (END,)
    assert codes(model) == ["stop_token_ignored"] * 2
