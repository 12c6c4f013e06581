"""The files of tokenizers 1.x and of Mistral, and chat formats that are Python code."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tokenizer.loading.comparison import AWKWARD
from transformers import AutoTokenizer

import tokenmill
from support.peers import peer_environment
from support.real_models import model_folder
from support.tiny import TINY_MODEL, chat, read_rows
from tokenmill._base import core
from tokenmill._tokenizer.encoding import Encoder
from tokenmill._tokenizer.loading import load_model

SAVE_AND_ENCODE = """
import json, sys, tokenizers
tokenizers.Tokenizer.from_file(sys.argv[1]).save(sys.argv[2])
saved = tokenizers.Tokenizer.from_file(sys.argv[2]).compile()
print(json.dumps([list(map(int, saved.encode(text).ids)) for text in json.load(sys.stdin)]))
"""
MISTRAL_COMMON = ["mistral-common==1.13.1", "pycountry==24.6.1", "pydantic-extra-types==2.10.6"]
BOTH_WAYS = """
import json, sys, pathlib, shutil, mistral_common, tokenmill
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import ValidationMode
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from transformers import MistralCommonBackend
file = shutil.copy(pathlib.Path(mistral_common.__file__).parent / "data/tekken_240911.json", "tekken.json")
theirs, (texts, messages, tools) = MistralTokenizer.from_file(file, mode=ValidationMode.test), json.load(sys.stdin)
for model in (".", file, MistralCommonBackend.from_pretrained(".")):
    ours = tokenmill.ChatTokenizer(model)
    plain = ours({"text": texts})["input_ids"]
    assert plain == [theirs.instruct_tokenizer.tokenizer.encode(t, bos=True, eos=True) for t in texts]
    for length in (1, 3, 5):
        request = ChatCompletionRequest.from_openai(messages[:length], tools)
        assert ours.prompt(messages[:length], tools) == theirs.encode_chat_completion(request).tokens
"""


def saved_by_tokenizers_1(source, file, texts):
    made = subprocess.check_output(
        [sys.executable, "-c", SAVE_AND_ENCODE, source, file],
        input=json.dumps(texts).encode(),
        env=peer_environment("tokenizers", ["tokenizers==1.0.1"]),
    )
    assert json.loads(file.read_bytes())["version"] == "2.0"
    return json.loads(made)


@pytest.mark.peers
@pytest.mark.parametrize(
    "name",
    [
        "qwen3",
        "llama3",
        "gemma3",
        "llama2",
        "openai-community/gpt2",
        "google-t5/t5-small",
        "prefix",
    ],
)
def test_a_file_that_tokenizers_1_saved_gives_its_ids(name, tmp_path):
    source, file = tmp_path / "source.json", tmp_path / "tokenizer.json"
    if name == "prefix":
        adds_space = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
        tiny = json.loads((TINY_MODEL / "tokenizer.json").read_bytes())
        source.write_text(json.dumps(tiny | {"pre_tokenizer": adds_space}))
    else:
        source.write_bytes(load_model(name if "/" in name else model_folder(name)).tokenizer_json)
    texts = AWKWARD[2:]
    expected = saved_by_tokenizers_1(source, file, texts)

    model = load_model(file)
    for encoder in (Encoder(model), Encoder(model, use_core=False)):
        framed = [[*model.prefix_ids, *ids, *model.suffix_ids] for ids in encoder.lists(texts)]
        assert framed == expected
    assert bool(Encoder(model).native()) == (bool(core.native) and "t5" not in name)


def edited_tiny(tmp_path, edit):
    folder = shutil.copytree(TINY_MODEL, tmp_path / "model")
    definition = json.loads((folder / "tokenizer.json").read_bytes())
    edit(definition)
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    return folder


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"version": "3.0"}, "the version 3.0"),
        ({"version": "2.0", "word_normalizer": {}}, 'the field "word_normalizer"'),
        ({"version": "2.0", "piece_normalizer": {"type": "Reverse"}}, "its piece_normalizer"),
    ],
)
def test_a_file_that_we_cannot_be_sure_of_is_refused(fields, words, tmp_path):
    with pytest.raises(tokenmill.TokenmillError, match=f"does not know {words}"):
        load_model(edited_tiny(tmp_path, lambda definition: definition.update(fields)))


@pytest.mark.parametrize("part", [None, "model", "pre_tokenizer"])
def test_a_field_that_our_encoder_does_not_know_goes_to_the_library(part, tmp_path):
    folder = edited_tiny(tmp_path, lambda whole: whole.get(part, whole).update(reverse=True))
    assert Encoder(load_model(folder / "tokenizer.json", add_token=["<new>"])).name == "tokenizers"


@pytest.mark.core
def test_a_build_notices_an_encoder_that_differs_from_the_library(built, monkeypatch):
    rows = [{"text": "the cat"}]
    _, right = built(rows)
    definition = json.loads((TINY_MODEL / "tokenizer.json").read_bytes())
    definition["model"]["merges"] = []
    wrong = core.native.Encoder(json.dumps(definition).encode())
    monkeypatch.setattr(Encoder, "native", lambda self: wrong if self._uses_core else None)

    report, output = built(rows)
    assert [warning.code for warning in report.warnings] == ["fast_path_off"]
    assert read_rows(output) == read_rows(right)


@pytest.mark.core
def test_a_large_tokenizer_is_compared_with_the_library_once(built, monkeypatch, tmp_path):
    from tokenmill._tokenizer.encoding import library

    loads, load = [], library.load_library
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(library, "load_library", lambda *given: loads.append(1) or load(*given))
    for _ in range(2):
        built([{"text": "the cat"}], model=model_folder("llama2"))
    assert len(loads) == 1


@pytest.mark.peers
def test_tekken_gives_the_ids_of_mistral_common(tmp_path):
    call = {"name": "tide", "arguments": '{"port": "Oban"}'}
    messages = [
        *chat("Tide [INST] at 潮?", "Where?")["messages"],
        {"role": "user", "content": "Oban"},
        {
            "role": "assistant",
            "tool_calls": [{"id": "abcde1234", "type": "function", "function": call}],
        },
        {"role": "tool", "tool_call_id": "abcde1234", "content": "high"},
    ]
    parameters = {"type": "object", "properties": {"port": {"type": "string"}}}
    tool = {"name": "tide", "description": "Tide.", "parameters": parameters}
    given = [AWKWARD[2:], messages, [{"type": "function", "function": tool}]]
    subprocess.run(
        [sys.executable, "-c", BOTH_WAYS],
        input=json.dumps(given).encode(),
        env=peer_environment("mistral", MISTRAL_COMMON),
        cwd=tmp_path,
        check=True,
    )


OWN_CODE = """
from transformers import PreTrainedTokenizerFast

class Custom(PreTrainedTokenizerFast):
    def apply_chat_template(self, *args, **kwargs):
        return super().apply_chat_template(*args, {} **kwargs)
"""


def with_own_code(tmp_path, arguments):
    folder = shutil.copytree(TINY_MODEL, tmp_path / "model")
    (folder / "own.py").write_text(OWN_CODE.format(arguments))
    template = folder / "chat_template.jinja"
    template.write_text("{{ greeting }}" + template.read_text())
    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    config["auto_map"] = {"AutoTokenizer": [None, "own.Custom"]}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("row", [chat("a", "b"), {"prompt": "a", "completion": "b"}])
@pytest.mark.parametrize("way", ["untrusted", "trusted", "loaded"])
def test_code_that_changes_the_chat_format_is_refused(way, row, built, tmp_path):
    folder = with_own_code(tmp_path, "greeting='Hello',")
    model = (
        AutoTokenizer.from_pretrained(folder, trust_remote_code=True) if way == "loaded" else folder
    )
    settings = {"model": model, "trust_remote_code": way == "trusted"}
    with pytest.raises(tokenmill.TokenmillError, match=r"with Python code(.|\n)*--template"):
        built([row], **settings)
    assert built([row], template=folder / "chat_template.jinja", **settings)[0].rows_kept == 1


def test_code_that_changes_nothing_is_followed(built, tmp_path):
    report, _ = built([chat("a", "b")], model=with_own_code(tmp_path, ""), trust_remote_code=True)
    assert report.tokens == built([chat("a", "b")])[0].tokens


def test_a_model_whose_format_is_only_code_is_told_so(built, tmp_path):
    folder = Path(shutil.copytree(TINY_MODEL, tmp_path / "model"))
    (folder / "chat_template.jinja").unlink()
    (folder / "encoding").mkdir()
    (folder / "encoding" / "encoding_v4.py").write_text("raise SystemExit")
    with pytest.raises(tokenmill.TokenmillError, match=r"encoding_v4\.py(.|\n)*Jinja port"):
        built([chat("a", "b")], model=folder)
    assert built([{"text": "a"}], model=folder)[0].rows_kept == 1
