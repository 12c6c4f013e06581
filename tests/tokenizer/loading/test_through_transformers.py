"""Tokenizers that transformers must load: custom code, unknown classes and loaded objects."""

import pytest
from tokenizer.loading.comparison import (
    assert_same_ids,
    assert_same_tokenizer,
    codes,
    load_and_compare,
)
from tokenizer.loading.folders import END, byte_level, write
from transformers import AutoTokenizer, ByT5Tokenizer, dynamic_module_utils

from support.real_models import llama3_tiktoken_file, maxtext_file
from tokenmill._tokenizer.loading import load_model

PLAIN = """
from transformers import TokenizersBackend

class Own(TokenizersBackend):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.add_special_tokens({"pad_token": "<from code>"})
"""
REWRITING = """
from transformers import TokenizersBackend

class Own(TokenizersBackend):
    def _encode_plus(self, text, *args, **kwargs):
        return super()._encode_plus(text.replace("\\t", " "), *args, **kwargs)
"""
ON_SENTENCEPIECE = """
from sentencepiece import SentencePieceProcessor
from transformers import PreTrainedTokenizer

class Own(PreTrainedTokenizer):
    vocab_files_names = {"vocab_file": "tokenizer.model"}
    vocab_size = 32000

    def __init__(self, vocab_file, **kwargs):
        self.sp_model = SentencePieceProcessor(vocab_file)
        super().__init__(**kwargs)

    def get_vocab(self):
        return {self.sp_model.id_to_piece(i): i for i in range(self.vocab_size)}

    def _tokenize(self, text):
        return self.sp_model.encode(text, out_type=str)

    def _convert_token_to_id(self, token):
        return self.sp_model.piece_to_id(token)

    def build_inputs_with_special_tokens(self, ids, pair=None):
        return [1, *ids]
"""
ON_TIKTOKEN = """
import base64
import tiktoken
from transformers import PreTrainedTokenizer

class Own(PreTrainedTokenizer):
    vocab_files_names = {"vocab_file": "own.tiktoken"}
    vocab_size = 1001

    def __init__(self, vocab_file, **kwargs):
        with open(vocab_file) as lines:
            ranks = {base64.b64decode(t): int(r) for t, r in map(str.split, lines)}
        self.encoding = tiktoken.Encoding(
            "own", pat_str=r"\\S+|\\s", mergeable_ranks=ranks, special_tokens={"</s>": 1000}
        )
        super().__init__(**kwargs)

    def get_vocab(self):
        return {str(i): i for i in range(1000)} | {"</s>": 1000}

    def _tokenize(self, text):
        return [str(i) for i in self.encoding.encode(text)]

    def _convert_token_to_id(self, token):
        return int(token)
"""


@pytest.fixture
def with_code(tmp_path, monkeypatch):
    monkeypatch.setattr(dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))

    def make(code, declared="Own", **files):
        config = {"tokenizer_class": declared, "eos_token": "</s>"}
        config["auto_map"] = {"AutoTokenizer": ["own.Own", None]}
        return write(tmp_path / tmp_path.name, own_py=code, tokenizer_config=config, **files)

    return make


def test_custom_code_needs_the_flag(with_code, refusal):
    folder = with_code("raise SystemExit", tokenizer=byte_level())
    assert "--trust-remote-code" in refusal(folder)
    assert load_model(folder / "tokenizer.json").vocabulary_size == 602


@pytest.mark.parametrize(
    ("declared", "model_type"), [("GPT2Tokenizer", "unknown"), ("Own", "internlm2")]
)
def test_custom_code_is_not_run_where_a_standard_class_will_do(with_code, declared, model_type):
    config = {"model_type": model_type}
    load_and_compare(with_code("raise SystemExit", declared, tokenizer=byte_level(), config=config))


def test_trusted_code_is_run(with_code):
    model = load_model(with_code(PLAIN, tokenizer=byte_level()), trust_remote_code=True)
    assert model.token_id(model.named_tokens["pad_token"]) == 602


def test_python_code_over_sentencepiece_is_expressed(with_code):
    content = maxtext_file("tokenizer.llama2").read_bytes()
    folder = with_code(ON_SENTENCEPIECE, tokenizer_model=content)
    model = load_model(folder, trust_remote_code=True)
    assert_same_ids(model, AutoTokenizer.from_pretrained(folder, trust_remote_code=True))
    assert model.prefix_ids == (1,)


def test_python_code_over_tiktoken_is_expressed(with_code):
    ranks = b"\n".join(llama3_tiktoken_file().read_bytes().splitlines()[:1000])
    folder = with_code(ON_TIKTOKEN, own_tiktoken=ranks)
    model = load_model(folder, trust_remote_code=True)
    assert_same_ids(model, AutoTokenizer.from_pretrained(folder, trust_remote_code=True))


def test_code_that_no_tokenizer_json_matches_is_refused(with_code, refusal):
    message = refusal(with_code(REWRITING, tokenizer=byte_level()), trust_remote_code=True)
    assert "Own cannot be expressed as a tokenizer.json: its code encodes 'tabs" in message
    assert "ByT5Tokenizer cannot be expressed" in refusal(ByT5Tokenizer())


def test_code_that_fails_is_reported(with_code, refusal):
    folder = with_code("raise RuntimeError('broken')", tokenizer=byte_level())
    assert "cannot load the tokenizer" in refusal(folder, trust_remote_code=True)


def test_trusted_code_needs_transformers(with_code, refusal, without_transformers):
    folder = with_code(PLAIN, tokenizer=byte_level())
    assert "pip install transformers" in refusal(folder, trust_remote_code=True)


@pytest.fixture
def unknown_class(tmp_path):
    config = {"tokenizer_class": "BlenderbotTokenizer"}
    return write(tmp_path, tokenizer=byte_level(), tokenizer_config=config)


def test_transformers_is_asked_about_an_unknown_class(unknown_class):
    assert b"Lowercase" not in load_and_compare(unknown_class).tokenizer_json


def test_without_transformers_an_unknown_class_gives_a_warning(unknown_class, without_transformers):
    model = load_model(unknown_class)
    assert model.tokenizer_json == (unknown_class / "tokenizer.json").read_bytes()
    assert codes(model) == ["tokenizer_unchecked"]


def test_a_loaded_tokenizer_is_read_as_it_now_is_and_left_unchanged(tmp_path):
    write(tmp_path, tokenizer=byte_level(), generation_config={"eos_token_id": 600})
    tokenizer = AutoTokenizer.from_pretrained(tmp_path, eos_token=END)
    tokenizer.add_tokens(["mine"])
    tokenizer.chat_template = "set by hand"
    tokenizer.backend_tokenizer.enable_truncation(3)
    before = tokenizer.backend_tokenizer.to_str()

    assert load_model(tokenizer, add_token=["<new>"]).token_id("<new>") == 603
    model = load_model(tokenizer)
    assert tokenizer.backend_tokenizer.to_str() == before
    assert_same_tokenizer(model, tokenizer)
    assert model.templates == {"default": "set by hand"}
    assert (model.name, model.stop_tokens) == (str(tmp_path), (END, "<|turn|>"))
