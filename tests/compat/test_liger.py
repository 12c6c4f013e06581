"""The replacement for Liger Kernel's script gives the rows of datasets and AutoTokenizer."""

import gzip
import json
import shutil

import datasets
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from support.shared_data import shared
from tokenmill._input.formats import blocks
from tokenmill.compat import liger
from tokenmill.compat._support import blocks as _blocks
from tokenmill.compat.liger import generate_tokenized_dataset, prepare_dataset

AWKWARD = (
    "\ufeffOne\r\n\r\n  \ntwo\rthree\u2028four\x0c</s> <|endoftext|>\n" + "long " * 200 + "end\n\n"
)


def with_datasets(tokenizer, file, cache, max_length=128):
    lines = datasets.Dataset.from_text(str(file), cache_dir=str(cache))
    options = {"padding": "max_length", "truncation": True, "max_length": max_length}
    return lines.map(
        lambda rows: tokenizer(rows["text"], **options), batched=True, remove_columns="text"
    )


def assert_same(ours, theirs):
    assert isinstance(ours, datasets.Dataset)
    assert ours.features == theirs.features
    assert ours.data.table.equals(theirs.data.table)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "lines.txt").write_bytes(AWKWARD.encode())
    return tmp_path / "lines.txt"


@pytest.mark.parametrize("name", ["gpt2", "llama2"])
@pytest.mark.parametrize("text", ["awkward", pytest.param("shakespeare", marks=pytest.mark.peers)])
def test_rows_equal_those_of_datasets_and_autotokenizer(
    name, text, file, load, folder_of, tmp_path
):
    file = file if text == "awkward" else shared("shapes/tiny_shakespeare.txt")
    tokenizer = load(name)
    tokenizer.pad_token = tokenizer.eos_token
    expected = with_datasets(tokenizer, file, tmp_path / "cache")
    generate_tokenized_dataset(folder_of(name), file, tmp_path / "out")
    assert_same(datasets.load_from_disk(tmp_path / "out"), expected)
    assert_same(prepare_dataset(tokenizer, file), expected)


def test_the_command_pads_llama_2_on_the_left_with_eos(command, folder_of, tmp_path):
    (tmp_path / "a.txt").write_text("Hello\n\n")
    done = command(
        "liger",
        *("--tokenizer_path", folder_of("llama2"), "--text_file_path", tmp_path / "a.txt"),
        *("--output_dir", tmp_path / "out", "--max_length", 4),
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert datasets.load_from_disk(tmp_path / "out").to_dict() == {
        "input_ids": [[2, 2, 1, 15043], [2, 2, 2, 1]],
        "attention_mask": [[0, 0, 1, 1], [0, 0, 0, 1]],
    }


def test_any_text_on_any_sides_is_the_tokenizers_own_encoding(load, tmp_path):
    tokenizer = load("llama2", add_eos_token=True, add_bos_token=True, pad_token="<unk>")
    sides, file = st.sampled_from(["left", "right"]), tmp_path / "a.txt"

    @seed(1)
    @settings(max_examples=40, deadline=None, database=None)
    @given(st.text("ab é你\n\r\x85", min_size=1, max_size=40), sides, sides, st.integers(3, 9))
    def check(text, padding_side, truncation_side, length):
        tokenizer.padding_side, tokenizer.truncation_side = padding_side, truncation_side
        file.write_bytes(text.encode())
        with file.open(encoding="utf-8") as handle:
            lines = [line.removesuffix("\n") for line in handle]
        expected = tokenizer(lines, padding="max_length", truncation=True, max_length=length)
        assert prepare_dataset(tokenizer, file, length).to_dict() == dict(expected)

    check()


def test_sides_in_the_tokenizers_files_are_used(folder_of, tmp_path):
    folder = shutil.copytree(folder_of("llama2"), tmp_path / "model")
    config = json.loads((folder / "tokenizer_config.json").read_text())
    sides = {"padding_side": "right", "truncation_side": "left"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config | sides))
    (tmp_path / "a.txt").write_text("Hello\none two three")
    generate_tokenized_dataset(folder, tmp_path / "a.txt", tmp_path / "out", 3)
    rows = datasets.load_from_disk(tmp_path / "out").to_dict()
    assert rows["input_ids"] == [[1, 15043, 2], [1, 1023, 2211]]


def test_blocks_threads_shards_and_gzip_change_no_row(file, folder_of, tmp_path, monkeypatch):
    folder, out = folder_of("llama2"), tmp_path / "out"
    generate_tokenized_dataset(folder, file, tmp_path / "whole")
    whole = datasets.load_from_disk(tmp_path / "whole")
    with monkeypatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", 8)
        patch.setattr(_blocks, "_SMALL_FILE", 8)
        patch.setattr(liger, "_BATCH_TOKENS", 128)
        patch.setattr(liger, "_BATCHES_PER_SHARD", 2)
        generate_tokenized_dataset(folder, file, out)
    assert len(list(out.glob("*.arrow"))) == 4
    assert_same(datasets.load_from_disk(out), whole)

    (out / "notes.txt").write_text("mine")
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(file.read_bytes()))
    generate_tokenized_dataset(folder, tmp_path / "a.txt.gz", out)
    assert_same(datasets.load_from_disk(out), whole)
    names = ["data-00000-of-00001.arrow", "dataset_info.json", "notes.txt", "state.json"]
    assert sorted(entry.name for entry in out.iterdir()) == names


def test_bad_bytes_are_refused_by_line_and_leave_no_output(
    refusal, folder_of, tmp_path, monkeypatch
):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 5)
    (tmp_path / "a.txt").write_bytes(b"one\ntwo\n\ncaf\xe9\n")
    arguments = folder_of("llama2"), tmp_path / "a.txt", tmp_path / "out"
    assert "a.txt:4: the line is not valid UTF-8" in refusal(generate_tokenized_dataset, *arguments)
    assert not (tmp_path / "out").exists()


def test_no_pad_token_or_no_room_is_refused(refusal, llama2, folder_of, file, tmp_path):
    assert "tokenizer.pad_token = " in refusal(prepare_dataset, llama2, file)
    arguments = folder_of("llama2"), file, tmp_path / "out", 1
    assert "at least 2" in refusal(generate_tokenized_dataset, *arguments)


def test_the_command_names_a_missing_file_without_a_traceback(command, tmp_path):
    done = command(
        "liger", "--tokenizer_path=x", "--text_file_path=gone.txt", f"--output_dir={tmp_path}"
    )
    assert done.returncode == 1
    assert done.stderr.startswith("error: gone.txt: no such file")
