"""A damaged or mistaken model file is refused with a message that names it."""

import json

import pytest
from tokenizer.loading.folders import byte_level, sentencepiece, vocab_and_merges, write


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_json": json.dumps(byte_level())[:5000]},
        {"tokenizer_json": ""},
        {"tokenizer": {"model": {"type": "BPE"}}},
        {"tokenizer": byte_level() | {"added_tokens": [{"id": "x"}]}},
        {"tokenizer": byte_level() | {"post_processor": {"type": "Strange"}}},
        {"tokenizer_config_json": "{"},
        {"tokenizer_config_json": "[]"},
        {"tokenizer_config": {"eos_token": 2}},
        {"tokenizer_config": {"chat_control_tokens": [1]}},
        {"tokenizer_config": {"added_tokens_decoder": {"x": {"content": "a"}}}},
        {"tokenizer_config": {"chat_template": [{"name": "default"}]}},
        {"special_tokens_map": {"additional_special_tokens": 1}},
        {"added_tokens": {"<a>": "one"}},
        {"generation_config": {"eos_token_id": "</s>"}},
        {"config_json": b"\xff"},
        {"chat_template_jinja": b"\xff"},
        {"chat_template_json": "nonsense"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_damaged_file_is_named(tmp_path, refusal, files):
    [damaged] = write(tmp_path / "alone", **files).iterdir()
    folder = write(write(tmp_path / "model", tokenizer=byte_level()), **files)
    assert refusal(folder).startswith(f"{folder / damaged.name} is damaged: ")


@pytest.mark.parametrize("length", [0, 5, 500, -10])
def test_a_cut_sentencepiece_model_is_refused(tmp_path, refusal, length):
    content = sentencepiece("bpe")[:length]
    write(tmp_path, tokenizer_model=content, tokenizer_config={"legacy": True})
    assert "not a whole SentencePiece model" in refusal(tmp_path)


def test_a_bad_line_is_given_by_number(tmp_path, refusal):
    write(tmp_path, own_tiktoken="IQ== 0\nIg==\n", **vocab_and_merges() | {"merges_txt": "a b c"})
    assert "own.tiktoken is damaged: line 2" in refusal(tmp_path / "own.tiktoken")
    assert "merges.txt is damaged: line 1" in refusal(tmp_path)


def test_a_git_lfs_pointer_is_recognised(tmp_path, refusal):
    write(tmp_path, tokenizer_json="version https://git-lfs.github.com/spec/v1\noid sha256:0")
    assert "git lfs pull" in refusal(tmp_path)


def test_a_broken_link_is_not_taken_for_an_absent_file(tmp_path, refusal):
    (write(tmp_path, tokenizer=byte_level()) / "chat_template.jinja").symlink_to("gone")
    assert refusal(tmp_path).startswith(f"cannot read {tmp_path / 'chat_template.jinja'}")


def test_things_that_are_no_tokenizer_are_refused(tmp_path, refusal):
    write(tmp_path, config={"vocab_size": 5}, model_safetensors=bytes(64))
    assert "has no tokenizer files" in refusal(tmp_path)
    assert "is not a tokenizer file" in refusal(tmp_path / "config.json")
    assert "is not a tokenizer file" in refusal(tmp_path / "model.safetensors")
    assert "cannot be a NoneType" in refusal(None)


def test_a_mistyped_path_suggests_the_nearest(tmp_path, refusal):
    write(tmp_path / "qwen3-8b")
    assert f'Did you mean "{tmp_path}/qwen3-8b"?' in refusal(f"{tmp_path}/qwen-8b")
    assert "there is no model folder" in refusal("")
