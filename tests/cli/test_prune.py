import os
from pathlib import Path

import pytest

from support.tiny import TINY_MODEL, chat, write_jsonl


def check(command, name):
    """Returns the blocks that the cache gained."""
    before = set(Path().glob("cache/*"))
    assert command("check", name, "--model", TINY_MODEL, "--cache", "cache").status == 0
    return set(Path().glob("cache/*")) - before


def test_the_blocks_that_were_used_last_are_kept(command, tmp_path):
    blocks = {}
    for age, name in enumerate("abc"):
        write_jsonl(tmp_path / name, [chat(f"question {name}", "answer")])
        [blocks[name]] = check(command, name)
        os.utime(blocks[name], (age, age))
    assert not check(command, "a")
    room = blocks["a"].stat().st_size + blocks["c"].stat().st_size

    ran = command("prune", "cache", "--max-size", f"{room}B")
    assert (ran.status, ran.out) == (0, "cache: removed 1 block (0.0 MB), and kept 2 (0.0 MB).\n")
    assert {name for name, block in blocks.items() if block.exists()} == {"a", "c"}
    assert len(check(command, "b")) == 1


def test_only_blocks_and_abandoned_writes_are_removed(command, tmp_path):
    cache, block = tmp_path / "cache", f"{'0' * 32}.block"
    (cache / "inner").mkdir(parents=True)
    others = ["notes.block", f"inner/{block}", f".{'1' * 16}.partial"]
    for name in (block, abandoned := f".{'0' * 16}.partial", *others):
        (cache / name).write_text("data")
    os.utime(cache / abandoned, (0, 0))
    assert command("prune", "cache", "--max-size", 0).status == 0
    assert {str(p.relative_to(cache)) for p in cache.rglob("*")} == {"inner", *others}


@pytest.mark.parametrize(
    ("size", "is_kept"), [("1kb", False), ("1 KiB", True), ("1.1K", True), ("0.001MB", False)]
)
def test_sizes_are_read_with_their_units(command, tmp_path, size, is_kept):
    (block := tmp_path / f"{'0' * 32}.block").write_bytes(bytes(1024))
    assert command("prune", ".", "--max-size", size).status == 0
    assert block.exists() == is_kept


def test_a_size_with_no_unit_and_a_missing_folder_are_refused(command):
    assert "with its unit" in command("prune", ".", "--max-size", 20).err
    ran = command("prune", "nowhere", "--max-size", "1GB")
    assert ran.status == 1
    assert "nowhere cannot be pruned: No such file" in ran.err
