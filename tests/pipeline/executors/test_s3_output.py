"""Output, work and cache on a real S3 server."""

import subprocess
import sys
import time

import datasets
import pytest
import s3fs

import tokenmill
from support.s3 import names_below
from support.small_parts import ROWS, SMALL, command, shrink
from support.tiny import TINY_MODEL, files_of, write_jsonl
from tokenmill._output.store.places import Remote

SETTINGS = {"model": TINY_MODEL, "pack": True, "max_length": 64, "validation": 0.1}


@pytest.fixture
def data(tmp_path, monkeypatch):
    shrink(monkeypatch)
    monkeypatch.setattr("tokenmill._pipeline.write.locating._BUCKET_TOKENS", (1500, 1500))
    return write_jsonl(tmp_path / "rows.jsonl", [*ROWS, "{broken"])


@pytest.fixture
def folder(store, tmp_path):
    return f"s3://data/{tmp_path.name}"


def objects(store, folder):
    return {name: store.cat_file(f"{folder}/{name}") for name in names_below(store, folder)}


def without_reports(files):
    return {name: content for name, content in files.items() if not name.startswith("report.")}


def test_an_output_in_a_store_equals_one_on_disk_and_loads(store, folder, data, tmp_path):
    tokenmill.build(data, output=tmp_path / "out", **SETTINGS)
    report = tokenmill.build(data, output=f"{folder}/[o]ut", **SETTINGS)
    stored = objects(store, folder)
    assert all(name.startswith("[o]ut/") for name in stored)
    stored = {name.removeprefix("[o]ut/"): content for name, content in stored.items()}
    assert without_reports(stored) == without_reports(files_of(tmp_path / "out"))
    tokenmill.build(data, output=f"{folder}/plain", work_dir=tmp_path / "work", **SETTINGS)
    assert len(datasets.load_from_disk(f"{folder}/plain")["train"]) == report.splits["train"].rows
    checksum = [*command()[:3], "checksum", f"{folder}/plain"]
    assert subprocess.run(checksum, capture_output=True).returncode == 0
    store.pipe(f"{folder}/plain/dropped.jsonl", b"")
    assert b"dropped.jsonl: changed" in subprocess.run(checksum, capture_output=True).stderr


def test_work_and_a_cache_may_be_in_a_store(store, folder, data, tmp_path):
    remote = {"cache": f"{folder}/cache", "work_dir": f"{folder}/work"}
    tokenmill.build(data, output=tmp_path / "a", **SETTINGS)
    tokenmill.check(data, **SETTINGS, **remote)
    report = tokenmill.build(data, output=tmp_path / "b", **SETTINGS, **remote)
    assert report._blocks_reused == report._blocks == len(objects(store, folder))
    assert without_reports(files_of(tmp_path / "a")) == without_reports(files_of(tmp_path / "b"))


def test_nothing_in_a_store_is_overwritten(store, folder, data):
    tokenmill.build(data, output=f"{folder}/out", **SETTINGS)
    store.pipe(f"{folder}/mine/train/weights.bin", b"weights")
    before = objects(store, folder)
    with pytest.raises(tokenmill.TokenmillError, match="holds an earlier build"):
        tokenmill.build(data, output=f"{folder}/out", overwrite=True, **SETTINGS)
    with pytest.raises(tokenmill.TokenmillError, match="did not write"):
        tokenmill.build(data, output=f"{folder}/mine", overwrite=True, **SETTINGS)
    with pytest.raises(tokenmill.TokenmillError, match="cannot be written"):
        tokenmill.build(data, output=f"{folder}/new", **SETTINGS, work_dir="unknown://work")
    assert objects(store, folder) == before


@pytest.mark.parametrize("moment", ["between reads", "once it is open"])
def test_input_that_changes_in_a_store_is_noticed(
    store, folder, data, tmp_path, monkeypatch, moment
):
    url, content = f"{folder}/rows.jsonl", data.read_bytes()
    store.pipe(url, content)

    def change():
        store.pipe(url, content.replace(b"answer 0", b"answer 9"))

    def then_change():
        yield ROWS[0]
        change()

    # The server then refuses the read, since the version that was opened is gone.
    def change_and_read(self, *arguments, read=s3fs.S3File.read):
        change()
        return read(self, *arguments)

    if moment == "once it is open":
        monkeypatch.setattr(s3fs.S3File, "read", change_and_read)
    sources = [{"path": url}, {"path": then_change()}]
    with pytest.raises(tokenmill.TokenmillError, match="the file changed while"):
        tokenmill.build(sources=sources, output=tmp_path / "out", workers=1, **SETTINGS)


KILL_BEFORE_THE_LAST_COPY = """
import os, sys, tokenmill._output.store.places as places
def copy_to(self, other, names, copy_to=places.Remote.copy_to):
    if names == ["dataset_dict.json"]:
        os.kill(os.getpid(), 9)
    copy_to(self, other, names)
places.Remote.copy_to = copy_to
"""


def test_a_build_killed_while_publishing_does_not_load_and_resumes(
    store, folder, data, tmp_path, monkeypatch
):
    build = command(data, "--shuffle", "-o", f"{folder}/out", constants=SMALL)
    build[2] = KILL_BEFORE_THE_LAST_COPY + build[2]
    assert subprocess.run(build).returncode == -9
    assert "out/train/state.json" in objects(store, folder)
    with pytest.raises(FileNotFoundError):
        datasets.load_from_disk(f"{folder}/out")

    monkeypatch.setattr("tokenmill._output.store.lease._BEATS_TO_WAIT", 1)
    report = tokenmill.build(data, model=TINY_MODEL, output=f"{folder}/out")
    assert report._blocks_reused == report._blocks
    tokenmill.build(data, model=TINY_MODEL, output=tmp_path / "local" / "out")
    assert objects(store, folder).keys() == files_of(tmp_path / "local").keys()
    local = files_of(tmp_path / "local" / "out")
    assert without_reports(objects(store, f"{folder}/out")) == without_reports(local)


def test_a_second_build_is_kept_out_and_one_that_lost_its_lease_publishes_nothing(
    store, folder, data
):
    build = command("-", "-o", f"{folder}/out", constants=SMALL)
    with subprocess.Popen(build, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as first:
        while not names_below(store, folder):
            assert first.poll() is None
            time.sleep(0.1)
        with pytest.raises(tokenmill.TokenmillError, match="another build is writing"):
            tokenmill.build(data, output=f"{folder}/out", **SETTINGS)
        taken_over = Remote(f"{folder}/.out.tokenmill/leases/2")
        taken_over.create(b"another")
        with pytest.raises(FileExistsError):
            taken_over.create(b"a third")
        assert b"another build is writing" in first.communicate(data.read_bytes())[1]
    assert not objects(store, f"{folder}/out")


def test_a_cache_in_a_store_is_pruned(store, folder, data):
    tokenmill.check(data, cache=folder, **SETTINGS)
    store.pipe_file(f"{folder}/notes.txt", b"kept")
    sizes = {name: len(content) for name, content in objects(store, folder).items()}
    half = sum(sizes.values()) // 2
    prune = [sys.executable, "-m", "tokenmill", "prune", folder, "--max-size", f"{half}B"]
    subprocess.run(prune, check=True)
    left = set(names_below(store, folder))
    assert "notes.txt" in left
    assert half - max(sizes.values()) < sum(sizes[name] for name in left - {"notes.txt"}) <= half
