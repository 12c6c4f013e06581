"""Each tokenizer class gives the ids that it gives in transformers."""

import json

import pytest
from tokenizer.loading.comparison import codes, encode, load_and_compare
from tokenizer.loading.folders import END, byte_level, entry, write
from tokenizers import Tokenizer
from transformers.models.auto import tokenization_auto

from support.real_models import model_folder
from tokenmill._tokenizer.loading import load_model
from tokenmill._tokenizer.loading.definition import class_choice
from tokenmill._tokenizer.loading.definition.classes import CLASSES

NOT_BYTE_LEVEL = {"LlamaTokenizer", "GemmaTokenizer", "T5Tokenizer", "BertTokenizer"}


@pytest.mark.parametrize("name", ["llama3", "qwen3", "gemma3", "llama2"])
def test_real_models_encode_as_in_transformers(name):
    assert load_and_compare(model_folder(name)).concerns == ()


@pytest.mark.parametrize("name", sorted(CLASSES.keys() - NOT_BYTE_LEVEL))
@pytest.mark.parametrize(
    "settings", [{}, {"add_prefix_space": True, "add_bos_token": False, "add_eos_token": True}]
)
def test_each_byte_level_class_builds_its_own_pipeline(tmp_path, name, settings):
    config = {"tokenizer_class": name, **settings}
    load_and_compare(write(tmp_path, tokenizer=byte_level(), tokenizer_config=config))


def llama2_as_first_published():
    file = json.loads((model_folder("llama2") / "tokenizer.json").read_bytes())
    steps = [
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]
    file |= {"normalizer": {"type": "Sequence", "normalizers": steps}, "pre_tokenizer": None}
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    file["model"]["unk_token"] = "<unk>"
    return file


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"legacy": True}, [1, 15043, 2, 15043]),
        ({"legacy": False}, [1, 15043, 2, 10994]),
        ({"add_prefix_space": False, "add_bos_token": False}, [1, 10994, 2, 10994]),
    ],
)
def test_llama2_from_transformers_4_follows_its_settings(tmp_path, settings, expected):
    old_style = {"__type": "AddedToken", "content": "</s>", "normalized": True}
    config = {"tokenizer_class": "LlamaTokenizer", "eos_token": old_style, "pad_token": None}
    write(tmp_path, tokenizer=llama2_as_first_published(), tokenizer_config=config | settings)
    assert encode(load_and_compare(tmp_path), "Hello</s>Hello") == expected


@pytest.mark.parametrize(
    ("declared", "model_config", "keeps_file"),
    [
        ("GPT2TokenizerFast", {"model_type": "llama"}, False),
        ("GPT2Tokenizer", {"model_type": "phi3"}, True),
        ("GPT2Tokenizer", {"model_type": "mistral"}, True),
        ("GPT2Tokenizer", {"model_type": "qwen3"}, False),
        ("GPT2Tokenizer", {"model_type": "not_yet_invented"}, False),
        ("LlamaTokenizerFast", {"model_type": "llama"}, True),
        ("LlamaTokenizerFast", {"model_type": "qwen2"}, False),
        ("PreTrainedTokenizerFast", {"model_type": "qwen2"}, False),
        ("PreTrainedTokenizerFast", {"model_type": "qwen3"}, True),
        ("Qwen2Tokenizer", {"model_type": "qwen3_5"}, False),
        (None, {"model_type": "gpt_neox"}, False),
        (None, {"model_type": "llama"}, True),
        (None, {"model_type": "llama", "tokenizer_class": "GPT2Tokenizer"}, False),
    ],
)
def test_the_model_type_can_overrule_the_class(tmp_path, declared, model_config, keeps_file):
    config = {"tokenizer_class": declared} if declared else {}
    write(tmp_path, tokenizer=byte_level(), tokenizer_config=config, config=model_config)
    model = load_and_compare(tmp_path)
    assert (b"Lowercase" in model.tokenizer_json) == keeps_file


def test_the_model_types_are_those_of_transformers():
    theirs = {
        kind: "TokenizersBackend" if name == "MistralCommonBackend" else name
        for kind, name in tokenization_auto.TOKENIZER_MAPPING_NAMES.items()
    }
    generic = {kind for kind, name in theirs.items() if name == "TokenizersBackend"}
    assert class_choice.REGISTERED.items() <= theirs.items()
    assert generic <= class_choice.REGISTERED.keys()
    overruling = tokenization_auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS - generic
    assert overruling == class_choice.OVERRULING


@pytest.mark.parametrize("name", ["PreTrainedTokenizerFast", "GPT2Tokenizer", "Qwen2Tokenizer"])
@pytest.mark.parametrize(
    "files",
    [
        {
            "tokenizer_config": {
                "added_tokens_decoder": {
                    "0": entry(END, special=False, lstrip=True),
                    "600": entry("<|turn|>", rstrip=True),
                    "601": entry("<think>", special=False),
                    "602": entry("<new>", single_word=True),
                },
                "eos_token": END,
                "additional_special_tokens": ["<|turn|>", "<more>"],
            },
            "special_tokens_map": {"pad_token": "<ignored>"},
        },
        {
            "tokenizer_config": {"eos_token": "<ignored>", "unk_token": None},
            "special_tokens_map": {
                "eos_token": entry("<stop>", rstrip=True),
                "pad_token": "[PAD]",
                "additional_special_tokens": ["<a>", "<b>"],
            },
            "added_tokens": {"[PAD]": 602, "plain": 603},
        },
        {
            "tokenizer_config": {
                "image_token": "<image>",
                "pad_token": {"__type": "AddedToken", "content": "the", "lstrip": True},
                "extra_special_tokens": {"audio_token": "<audio>"},
                "additional_special_tokens": ["<a>"],
            }
        },
        {"tokenizer_config": {"extra_special_tokens": ["<a>"], "additional_special_tokens": ["b"]}},
    ],
    ids=["decoder", "old files", "own names", "two lists"],
)
def test_declared_tokens_are_added_as_in_transformers(tmp_path, name, files):
    config = files["tokenizer_config"] | {"tokenizer_class": name}
    write(tmp_path, tokenizer=byte_level(), **files | {"tokenizer_config": config})
    assert load_and_compare(tmp_path).concerns == ()


def test_a_token_that_cannot_have_its_declared_id_is_reported(tmp_path):
    write(tmp_path, tokenizer=byte_level(), added_tokens={"<far>": 700})
    model = load_and_compare(tmp_path)
    assert model.token_id("<far>") == 602
    assert codes(model) == ["token_id_differs"]


def test_padding_truncation_and_dropout_in_the_file_are_turned_off(tmp_path):
    tokenizer = Tokenizer.from_str(json.dumps(byte_level()))
    expected = tokenizer.encode("the cat sat on the mat").ids
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=50, pad_token=END)
    tokenizer.model.dropout = 0.9
    model = load_model(write(tmp_path, tokenizer_json=tokenizer.to_str()))
    assert encode(model, "the cat sat on the mat") == expected
    assert model.named_tokens == {"pad_token": END}
    assert codes(model) == ["dropout_ignored"]


def test_a_class_that_cannot_read_the_model_is_refused(tmp_path, refusal):
    write(tmp_path, tokenizer=byte_level(), tokenizer_config={"tokenizer_class": "T5Tokenizer"})
    assert "holds a BPE model, but its tokenizer class reads Unigram" in refusal(tmp_path)


def test_splitting_special_tokens_is_refused(tmp_path, refusal):
    write(tmp_path, tokenizer=byte_level(), tokenizer_config={"split_special_tokens": True})
    assert "split_special_tokens" in refusal(tmp_path)
