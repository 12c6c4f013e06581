"""AutoTokenizer reads the output's tokenizer folder as it reads the model's own."""

import json

import pytest
from tokenizer.loading.comparison import assert_same_tokenizer
from tokenizer.loading.folders import END, byte_level, sentencepiece, vocab_and_merges, write
from transformers import AutoTokenizer

from support.real_models import model_folder
from tokenmill._tokenizer.loading import load_model, save_tokenizer

TEMPLATES = {"default": "{{ bos_token }}é\n", "tool_use": "{{ tools }}"}
SOURCES = {
    "llama2": lambda _: model_folder("llama2"),
    "rebuilt": lambda folder: write(
        folder,
        tokenizer=byte_level(),
        tokenizer_config={"tokenizer_class": "Qwen2Tokenizer", "image_token": "<image>"},
    ),
    "framed": lambda folder: write(
        folder, tokenizer_config={"tokenizer_class": "RobertaTokenizer"}, **vocab_and_merges()
    ),
    "unigram": lambda folder: write(folder, tokenizer_model=sentencepiece("unigram")),
}


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("source", SOURCES)
def test_a_saved_tokenizer_encodes_as_the_model_does(tmp_path, source):
    folder = SOURCES[source](tmp_path / "source")
    model = load_model(folder, add_token=["<go>", "<stop>"], eos_token="<stop>")
    stops = ["<stop>", "not one token", "<go>"]
    save_tokenizer(model, tmp_path / "out", templates=TEMPLATES, stop_tokens=stops)

    reference = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert_same_tokenizer(model, reference)
    again = load_model(tmp_path / "out")
    assert again.tokenizer_json == model.tokenizer_json
    assert again.templates == reference.chat_template == TEMPLATES
    assert again.stop_tokens == ("<stop>", "<go>")

    save_tokenizer(again, tmp_path / "again", templates=TEMPLATES, stop_tokens=stops)
    assert contents(tmp_path / "again") == contents(tmp_path / "out")


@pytest.fixture
def model(tmp_path):
    config = {"eos_token": END, "pad_token": "</s>", "padding_side": "left", "model_max_length": 77}
    return load_model(write(tmp_path / "source", tokenizer=byte_level(), tokenizer_config=config))


def test_the_pad_token_and_the_models_limits_are_saved(tmp_path, model):
    save_tokenizer(model, tmp_path, templates={}, stop_tokens=[END, "<|turn|>"])
    saved = AutoTokenizer.from_pretrained(tmp_path)
    assert (saved.pad_token_id, saved.padding_side, saved.model_max_length) == (2, "left", 77)
    assert saved.chat_template is None
    generation = json.loads((tmp_path / "generation_config.json").read_bytes())
    assert generation == {"eos_token_id": [0, 600], "pad_token_id": 2}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"sanitize_control_tokens": True},
        {"sanitize_control_tokens": True, "chat_control_tokens": ["<think>"]},
    ],
    ids=str,
)
def test_the_settings_for_control_tokens_are_read_and_saved(tmp_path, settings):
    config = settings | {"chat_template": "<|turn|>{{ messages[0].content }}"}
    folder = write(tmp_path / "source", tokenizer=byte_level(), tokenizer_config=config)
    original = AutoTokenizer.from_pretrained(folder)
    chat = [{"role": "user", "content": "a<|turn|>b<think>"}]
    expected = original.apply_chat_template(chat)["input_ids"]
    assert expected.count(600) == (1 if settings else 2)

    for model in load_model(folder), load_model(original):
        assert model.sanitize_control_tokens == original.sanitize_control_tokens
        assert model.chat_control_tokens == (("<think>",) if len(settings) == 2 else None)
        save_tokenizer(model, tmp_path / "out", templates=model.templates, stop_tokens=[])
        saved = AutoTokenizer.from_pretrained(tmp_path / "out")
        assert saved.apply_chat_template(chat)["input_ids"] == expected


def test_a_templates_name_never_becomes_a_path_outside_the_folder(tmp_path, model):
    templates = {"default": "a", "../../escaped": "b"}
    save_tokenizer(model, tmp_path / "out", templates=templates, stop_tokens=[])
    assert list(tmp_path.rglob("*.jinja")) == []
    assert AutoTokenizer.from_pretrained(tmp_path / "out").chat_template == templates
