"""Each kind of vocabulary file gives the ids of the library that it belongs to."""

import json
import shutil

import pytest
from sentencepiece import SentencePieceProcessor
from tokenizer.loading.comparison import AWKWARD, assert_same_ids, codes, encode, load_and_compare
from tokenizer.loading.folders import END, byte_level, entry, sentencepiece, vocab_and_merges, write
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from support.real_models import llama3_tiktoken_file, maxtext_file, wheel
from tokenmill._tokenizer.loading import load_model

GPT2, T5, BERT = "openai-community/gpt2", "google-t5/t5-small", "google-bert/bert-base-uncased"


@pytest.mark.parametrize("name", [GPT2, T5, BERT])
def test_hub_models_encode_as_in_transformers(hub_folder, name):
    folder = hub_folder(name)
    model = load_and_compare(folder)
    by_id = load_model(name)
    assert by_id.name == f"{name}@{folder.name}"
    assert by_id.tokenizer_json == model.tokenizer_json
    assert by_id.concerns == ()


@pytest.mark.parametrize("name", [GPT2, T5, BERT])
def test_hub_models_without_their_tokenizer_json(hub_folder, tmp_path, name):
    ignored = shutil.ignore_patterns("tokenizer.json", "*.safetensors")
    load_and_compare(shutil.copytree(hub_folder(name), tmp_path / "model", ignore=ignored))


def test_bert_takes_its_case_from_the_config_and_not_the_file(hub_folder, tmp_path):
    config = {"tokenizer_class": "BertTokenizer", "do_lower_case": False, "strip_accents": True}
    shutil.copy(hub_folder(BERT) / "tokenizer.json", write(tmp_path, tokenizer_config=config))
    assert encode(load_and_compare(tmp_path), "Hello") == [101, 100, 102]


@pytest.mark.parametrize("name", ["GPT2", "Qwen2", "GPTNeoX", "Cohere", "Roberta"])
def test_vocab_and_merges(tmp_path, name):
    config = {"tokenizer_class": f"{name}Tokenizer", "add_bos_token": True}
    load_and_compare(write(tmp_path, tokenizer_config=config, **vocab_and_merges()))


def test_vocab_and_merges_alone_are_read_as_gpt2_and_say_so(tmp_path):
    write(tmp_path, **vocab_and_merges())
    alone = [load_model(tmp_path), load_model(tmp_path / "vocab.json")]
    write(tmp_path, config={"model_type": "gpt2"})
    for model in alone:
        assert_same_ids(model, AutoTokenizer.from_pretrained(tmp_path))
        assert codes(model) == ["tokenizer_assumed"]


@pytest.mark.parametrize(
    ("file", "config"),
    [
        ("llama2", {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}),
        ("llama2", {"tokenizer_class": "PreTrainedTokenizerFast", "add_eos_token": True}),
        ("mistral-v3", {"tokenizer_class": "LlamaTokenizer", "legacy": True}),
        ("mistral-v3", {"legacy": False, "added_tokens_decoder": {"10": entry("<renamed>")}}),
    ],
)
def test_real_sentencepiece_models_in_a_folder(tmp_path, file, config):
    content = maxtext_file(f"tokenizer.{file}").read_bytes()
    load_and_compare(write(tmp_path, tokenizer_model=content, tokenizer_config=config))


@pytest.mark.parametrize(
    ("name", "model_type", "options"),
    [
        ("GemmaTokenizer", "bpe", {"byte_fallback": True, "user_defined_symbols": "<b>,\t"}),
        ("T5Tokenizer", "unigram", {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}),
        ("TokenizersBackend", "unigram", {"bos_id": -1, "control_symbols": "<turn>"}),
        ("TokenizersBackend", "unigram", {"byte_fallback": True, "user_defined_symbols": "[x]"}),
        ("TokenizersBackend", "bpe", {"add_dummy_prefix": False, "user_defined_symbols": "<b>"}),
        ("TokenizersBackend", "bpe", {"remove_extra_whitespaces": False, "eos_piece": "<end>"}),
    ],
)
def test_sentencepiece_options_are_honoured(tmp_path, name, model_type, options):
    content = sentencepiece(model_type, **options)
    write(tmp_path, tokenizer_model=content, tokenizer_config={"tokenizer_class": name})
    load_and_compare(tmp_path)


@pytest.mark.parametrize("name", ["tokenizer.llama2", "tokenizer.default"])
def test_a_sentencepiece_model_alone_encodes_as_sentencepiece_does(name):
    model = load_model(maxtext_file(name))
    tokenizer = Tokenizer.from_buffer(model.tokenizer_json)
    reference = SentencePieceProcessor(str(maxtext_file(name)))
    for text in ["Hello, World! 12345", " two  spaces\nand a line", "你好 café 👍"]:
        assert tokenizer.encode(text).ids == reference.encode(text)
    assert model.token_id(model.named_tokens["eos_token"]) == reference.eos_id()


def few_ranks():
    return b"".join(llama3_tiktoken_file().read_bytes().splitlines(keepends=True)[:3000])


@pytest.mark.parametrize("file", ["tokenizer_model", "tiktoken_model"])
def test_a_tiktoken_file_in_a_folder_takes_the_declared_tokens(tmp_path, monkeypatch, file):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    config = {
        "added_tokens_decoder": {"3000": entry("<bos>"), "3003": entry("<think>", special=False)},
        "additional_special_tokens": ["<more>"],
        "bos_token": "<bos>",
        "add_bos_token": True,
    }
    model = load_and_compare(write(tmp_path, tokenizer_config=config, **{file: few_ranks()}))
    assert (model.token_id("<think>"), model.prefix_ids) == (3003, (3000,))
    assert codes(model) == ["tokenizer_assumed"]


def test_an_unknown_tiktoken_file_alone_says_what_is_assumed(tmp_path):
    model = load_model(write(tmp_path, own_tiktoken=few_ranks()) / "own.tiktoken")
    assert (model.vocabulary_size, model.added_tokens) == (3000, ())
    assert "GPT-4's pattern is assumed" in model.concerns[0].message


@pytest.mark.parametrize("family", ["llama3", "llama4"])
def test_llamas_tiktoken_files_are_recognised(monkeypatch, family):
    monkeypatch.syspath_prepend(wheel("llama-models"))
    module = pytest.importorskip(f"llama_models.{family}.tokenizer")
    reference = module.Tokenizer.get_instance()
    model = load_model(wheel("llama-models") / "llama_models" / family / "tokenizer.model")
    assert {token.content: token.id for token in model.added_tokens} == reference.special_tokens
    assert set(map(model.token_id, model.stop_tokens)) == set(reference.stop_tokens)
    assert model.concerns == ()
    text = " camelCase HTTPServer a/\n/b ".join(AWKWARD)
    assert encode(model, text) == reference.encode(text, bos=True, eos=False)


def test_a_tokenizer_json_alone_is_read_as_it_is(tmp_path):
    config = {"tokenizer_class": "Qwen2Tokenizer", "chat_template": "ignored"}
    file = write(tmp_path, tokenizer=byte_level(), tokenizer_config=config) / "tokenizer.json"
    model = load_model(str(file))
    assert model.tokenizer_json == file.read_bytes()
    # Both </s> and <|endoftext|> could be its EOS.
    assert (model.named_tokens, model.templates) == ({"bos_token": "<s>"}, {})


def test_the_only_likely_eos_of_a_tokenizer_json_is_assumed(tmp_path):
    file = tmp_path / "mine.json"
    file.write_text(json.dumps(byte_level()).replace("</s>", "<other>"))
    assert load_model(file).stop_tokens == (END,)
    assert codes(load_model(file)) == ["eos_assumed"]
    assert codes(load_model(file, eos_token="<|turn|>")) == []


def test_a_tokenizer_loaded_from_the_hub_gives_the_same_model(hub_folder):
    hub_folder(GPT2)
    loaded, by_id = load_model(AutoTokenizer.from_pretrained(GPT2)), load_model(GPT2)
    assert encode(loaded, "Hello world") == encode(by_id, "Hello world") == [15496, 995]
    assert (loaded.stop_tokens, loaded.concerns) == ((END,), ())
