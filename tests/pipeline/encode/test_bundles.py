"""Small files share blocks, and nothing but the speed shows it."""

import gzip
import json
import random

import pytest

import tokenmill
from support.tiny import TINY_MODEL, chat, files_of, read_dropped, read_origins, turns, write_jsonl
from tokenmill._pipeline import run
from tokenmill._pipeline.workers import Workers

SETTINGS = {"model": TINY_MODEL, "max_length": 64, "max_invalid": 1, "dedupe": True}


def save(folder, number, choose):
    """Writes one file. Returns the lines of its good rows, and those of its bad ones."""
    name, good = folder / f"{number:03}", chat(f"question {number}", "answer")
    form = choose([*["lines", "array", "gzip"] * 5, "csv", "sharegpt", "blank", "bad"])
    if form == "lines":
        rows = ["", good, "{broken", chat("long " * 99, "a"), chat(f"again {number}", "a"), ""]
        return write_jsonl(name.with_suffix(".jsonl"), rows), [2, 5], [3, 4]
    if form == "array":
        name.with_suffix(".json").write_text(f"[\n\n{json.dumps(good)}]")
        return name.with_suffix(".json"), [3], []
    if form == "gzip":
        name.with_suffix(".jsonl.gz").write_bytes(gzip.compress(json.dumps(good).encode()))
        return name.with_suffix(".jsonl.gz"), [1], []
    if form == "csv":
        name.with_suffix(".csv").write_text(f"question,answer\nWhat is {number}?,A number\n")
        return name.with_suffix(".csv"), [2], []
    if form == "sharegpt":
        said = [{"from": m["role"], "value": m["content"]} for m in turns(f"{number}?", "Yes")]
        return write_jsonl(name.with_suffix(".jsonl"), [{"conversations": said}]), [1], []
    rows = ["", ""] if form == "blank" else ['{"messages": ']
    return write_jsonl(name.with_suffix(".jsonl"), rows), [], [] if form == "blank" else [1]


@pytest.mark.parametrize("seed", range(4))
def test_every_row_keeps_its_own_file_and_line(tmp_path, monkeypatch, seed):
    (folder := tmp_path / "logs").mkdir()
    choose = random.Random(seed).choice
    saved = [save(folder, number, choose) for number in range(150)]
    report = tokenmill.build(folder, output=tmp_path / "out", **SETTINGS)

    assert report._blocks < 100
    origins = read_origins(tmp_path / "out")
    kept = [(str(file), line) for file, lines, _ in saved for line in lines]
    assert [(o["file"], o["line"]) for o in origins] == kept
    dropped = [(str(file), line) for file, _, lines in saved for line in lines]
    assert [(row["file"], row["line"]) for row in read_dropped(tmp_path / "out")] == dropped

    bundled = files_of(tmp_path / "out")
    monkeypatch.setattr("tokenmill._pipeline.encode.bundles.FILES_CHECKED", 1000)
    apart = tokenmill.build(folder, output=tmp_path / "out", overwrite=True, **SETTINGS)
    assert apart._blocks >= 150
    assert files_of(tmp_path / "out") == bundled


def test_the_first_error_in_the_order_of_the_files_is_the_one_reported(tmp_path):
    for number in range(40):
        write_jsonl(tmp_path / f"{number:02}.jsonl", [chat("long " * 99 * (number == 30), "a")])
    (tmp_path / "31.jsonl").write_text('{"unknown": 1}')
    with pytest.raises(tokenmill.TokenmillError, match=r"30\.jsonl:1: "):
        tokenmill.check(tmp_path, overflow="error", **SETTINGS)


def test_a_new_file_leaves_most_bundles_in_the_cache(encoded, tmp_path, monkeypatch):
    monkeypatch.setattr("tokenmill._input.formats.blocks.BLOCK_BYTES", 2000)
    (folder := tmp_path / "logs").mkdir()
    for number in range(400):
        write_jsonl(folder / f"{number:03}.jsonl", [chat(f"question {number}", "answer")])
    assert 40 < encoded(folder) < 100
    write_jsonl(folder / "100a.jsonl", [chat("a new question", "answer")])
    assert 1 <= encoded(folder) <= 4


def test_processes_find_the_blocks_that_threads_cached(tmp_path, monkeypatch):
    """Only threads are handed the rows that were parsed while a file was being cut."""
    (folder := tmp_path / "logs").mkdir()
    choose = random.Random(0).choice
    for number in range(60):
        save(folder, number, choose)
    settings = SETTINGS | {"cache": tmp_path / "cache"}
    tokenmill.build(folder, output=tmp_path / "threads", workers=1, **settings)
    cached = sorted((tmp_path / "cache").rglob("*.block"))

    monkeypatch.setattr(run, "choose_workers", lambda *_, **__: Workers("processes", 2))
    tokenmill.build(folder, output=tmp_path / "processes", **settings)
    assert cached
    assert sorted((tmp_path / "cache").rglob("*.block")) == cached
    assert files_of(tmp_path / "processes" / "train") == files_of(tmp_path / "threads" / "train")
