"""The command, with blocks and shards so small that a few rows make many, on worker processes."""

import sys

from support.tiny import TINY_MODEL, chat

ROWS = [chat(f"question {n} " + "word " * (n % 7), f"answer {n * n}") for n in range(120)]
SMALL = {
    "tokenmill._input.formats.blocks.BLOCK_BYTES": 2000,
    "tokenmill._pipeline.write.shards.SHARD_TOKENS": 2500,
}
ON_PROCESSES = {
    "tokenmill._pipeline.workers._SMALLEST_SHARED": 0,
    "tokenmill._pipeline.workers._BYTES_TO_START": 1,
}


def command(*arguments, constants=SMALL | ON_PROCESSES):
    lines = ["import tokenmill._cli"]
    for name, value in constants.items():
        lines += [f"import {name.rpartition('.')[0]}", name, f"{name} = {value!r}"]
    script = "\n".join([*lines, "tokenmill._cli.main()"])
    return [sys.executable, "-c", script, "build", "--model", TINY_MODEL, *map(str, arguments)]


def shrink(monkeypatch):
    for name, value in SMALL.items():
        monkeypatch.setattr(name, value)
