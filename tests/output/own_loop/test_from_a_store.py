"""`Dataset`, `Collator` and `show` on an output in a real S3 server."""

import json
import pickle
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from torch.utils.data import DataLoader
from transformers import TrainingArguments

import tokenmill
from support.s3 import BUCKET, s3_server
from support.tiny import TINY_MODEL, chat, read_rows, write_jsonl
from support.vision import ONE, TWO, save_noise, save_processor, tiny_vision_model
from tokenmill import TokenmillError
from tokenmill._cli.show import show
from tokenmill.torch import Collator, Dataset

CHATS = [chat(f"What is {n} and {n}?", f"It is {2 * n}.") for n in range(12)]
FORMATS = {
    "arrow": {"pack": True, "max_length": 64, "validation": 2},
    "parquet": {"format": "parquet"},
    "jsonl": {"format": "jsonl"},
    "megatron": {"trainer": "megatron", "train_on": "all"},
    "olmo-core": {"trainer": "olmo-core", "max_length": 64},
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as filesystem:
        yield filesystem


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("tokenmill._pipeline.write.shards.SHARD_TOKENS", 120)
    monkeypatch.setattr("tokenmill._output.store.reading._BYTES_AT_ONCE", 5000)
    return tmp_path / "cache"


@pytest.fixture
def in_both(store, tmp_path):
    """Builds on the disk and into the store. Returns the folder and the URL."""

    def build(rows=CHATS, **settings):
        data = write_jsonl(tmp_path / "chats.jsonl", rows)
        places = tmp_path / "out", f"s3://{BUCKET}/{tmp_path.name}/out"
        for output in places:
            settings = {"model": TINY_MODEL, "workers": 1, "overwrite": True} | settings
            tokenmill.build(data, output=output, **settings)
        return places

    return build


def as_lists(rows):
    return [{key: torch.as_tensor(v).tolist() for key, v in row.items()} for row in rows]


def shown(folder, *arguments):
    return CliRunner().invoke(show, [str(folder), *arguments], catch_exceptions=False).output


@pytest.mark.parametrize("settings", FORMATS.values(), ids=FORMATS)
def test_rows_and_show_are_those_of_the_same_output_on_a_disk(in_both, settings):
    folder, url = in_both(**settings)
    for arguments in (["0", "3", "--tokens"], ["--origin", "chats.jsonl:11", "--json"]):
        assert shown(url, *arguments) == shown(folder, *arguments)
    assert "It is 20." in shown(url, "--origin", "chats.jsonl:11")
    rows = Dataset(url)
    assert as_lists(rows) == as_lists(pickle.loads(pickle.dumps(rows))) == as_lists(Dataset(folder))


def test_only_what_is_read_is_copied_and_only_once(in_both, store, cache):
    folder, url = in_both(validation=2)
    shown(url, "0")
    assert len(list(cache.glob("**/train/data-*"))) == 1 < len(list(folder.glob("train/data-*")))
    Dataset(url)
    assert not list(cache.glob("**/validation"))
    store.rm(f"{url}/train", recursive=True)
    assert as_lists(Dataset(url)) == read_rows(folder)


def test_an_output_that_was_built_again_is_not_read_from_the_old_copy(in_both, store):
    _, url = in_both()
    before = as_lists(old := Dataset(url))
    store.rm(url, recursive=True)
    folder, url = in_both(CHATS[::-1])
    assert as_lists(Dataset(url)) == read_rows(folder) == before[::-1]
    assert as_lists(old) == before


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_loaders_worker_fetches_the_images(in_both, tmp_path):
    save_noise(tmp_path)
    [here], [there] = (
        DataLoader(Dataset(output), 2, collate_fn=Collator(folder=output), num_workers=1)
        for output in in_both(
            [TWO, ONE], model=save_processor(tmp_path, "llava"), merge_prefixes=False
        )
    )
    assert len(there["pixel_values"]) == 3
    assert as_lists([there]) == as_lists([here])


def test_the_printed_lines_train_on_images_in_the_store(store, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    save_noise(tmp_path)
    model, losses = save_processor(tmp_path, "llava"), []
    data = write_jsonl(tmp_path / "chats.jsonl", [TWO, ONE])
    for output in (tmp_path / "out", f"s3://{BUCKET}/images"):
        report = tokenmill.build(data, model=model, output=output, pack=True, max_length=128)
        args = TrainingArguments(tmp_path / "run", max_steps=1, use_cpu=True, save_strategy="no")
        names = {"model": tiny_vision_model(model), "args": args}
        exec("\n".join(report.trainer_settings), names)
        assert names["collator"].packed
        losses.append(names["trainer"].train().training_loss)
    assert losses[0] == losses[1]


def test_an_output_of_format_version_1_opens(store, cache):
    folder, url = Path(__file__).parents[2] / "compatibility/version_1/out", f"s3://{BUCKET}/first"
    store.put(str(folder), url, recursive=True)
    with pytest.raises(TokenmillError, match=r"has no checksums\.json"):
        Dataset(url)
    store.put(str(folder.parent / "checksums.json"), f"{url}/checksums.json")
    assert as_lists(Dataset(url)) == as_lists(Dataset(folder))
    assert shown(url) == shown(folder)


def test_a_wrong_url_or_a_damaged_output_is_named(in_both, store, cache):
    folder, url = in_both()
    for wrong in (f"{url}/train", "s3://no-such-bucket/out"):
        with pytest.raises(TokenmillError, match=f"{wrong} is not a tokenmill output"):
            Dataset(wrong)
    with pytest.raises(TokenmillError, match='has no split "validation"'):
        Dataset(url, "validation")

    shard = next(folder.glob("train/data-00000-*"))
    store.pipe(f"{url}/train/{shard.name}", shard.read_bytes()[::-1])
    with pytest.raises(TokenmillError, match=f"{shard.name} is not the file that checksums.json"):
        Dataset(url)
    assert not list(cache.glob(f"**/{shard.name}"))
    store.rm(f"{url}/train/{shard.name}")
    with pytest.raises(TokenmillError, match=f"train cannot be copied .*{shard.name}"):
        Dataset(url)

    listed = json.loads((folder / "checksums.json").read_bytes())
    listed["files"]["train/../../x"] = listed["files"]["recipe.yaml"]
    store.pipe(f"{url}/checksums.json", json.dumps(listed).encode())
    with pytest.raises(TokenmillError, match="lists a file outside itself"):
        Dataset(url)
