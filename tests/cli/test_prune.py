import os
from pathlib import Path

import pytest

from support.tiny import TINY_MODEL, chat, write_jsonl
from tokenmill._output.store import Disk
from tokenmill._pipeline import stages
from tokenmill._pipeline.storage.cache import prune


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
    cache, like_a_block = tmp_path / "cache", f"{'0' * 32}.block"
    [block] = check(command, write_jsonl(tmp_path / "a", [chat("Q", "A")]))
    (cache / "inner").mkdir()
    others = ["notes.block", f"inner/{block.name}", f".{'1' * 16}.partial", like_a_block]
    for name in (abandoned := f".{'0' * 16}.partial", *others):
        (cache / name).write_bytes(b"data" * 50 if name == like_a_block else block.read_bytes())
    os.utime(cache / abandoned, (0, 0))
    assert command("prune", "cache", "--max-size", 0).status == 0
    assert {str(p.relative_to(cache)) for p in cache.rglob("*")} == {"inner", *others}


@pytest.mark.parametrize(
    ("size", "is_kept"), [("1mb", False), ("1 MiB", True), ("1.1M", True), ("1000KB", False)]
)
def test_sizes_are_read_with_their_units(command, tmp_path, size, is_kept):
    [block] = check(command, write_jsonl(tmp_path / "a", [chat("Q", "A")]))
    block.write_bytes(block.read_bytes().rjust(1 << 20))
    assert command("prune", "cache", "--max-size", size).status == 0
    assert block.exists() == is_kept


def test_a_running_build_keeps_its_blocks(command, tmp_path, monkeypatch):
    plan = stages.plan

    def prune_and_plan(*arguments, **options):
        pruned.append(prune(Disk(tmp_path / "cache"), 0))
        return plan(*arguments, **options)

    pruned = []
    monkeypatch.setattr(stages, "plan", prune_and_plan)
    data = write_jsonl(tmp_path / "a", [chat("Q", "A")])
    assert (
        command("build", data, "--model", TINY_MODEL, "--cache", "cache", "-o", "out").status == 0
    )
    assert [(each.blocks_removed, each.was_in_use) for each in pruned] == [(0, True)]
    assert prune(Disk(tmp_path / "cache"), 0).blocks_removed == 1


def test_a_size_with_no_unit_and_a_missing_folder_are_refused(command):
    assert "with its unit" in command("prune", ".", "--max-size", 20).err
    ran = command("prune", "nowhere", "--max-size", "1GB")
    assert ran.status == 1
    assert "nowhere cannot be pruned: No such file" in ran.err
