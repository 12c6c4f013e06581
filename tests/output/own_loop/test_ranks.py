"""The loop of docs/guides/own-loop.md on two real ranks that are killed and resumed."""

import json
import os
import socket
import subprocess
import sys
from itertools import pairwise

import pytest
import torch
from output.own_loop import ranks

import tokenmill
from support.tiny import TINY_MODEL, chat, read_rows

# No number of ranks or batches divides them, and their answers differ much in length.
CHATS = [chat(f"Say it {n} times.", "Yes. " * (1 + n * n % 11)) for n in range(19)]
EPOCHS = 2
# For each run: its build, its loop, and how many steps each launch finishes before it is killed.
RUNS = {
    "unpacked": ({}, {"batch_size": 2, "accumulation": 2}, [1, 2, 1]),
    "packed, with workers": (
        {"pack": True, "max_length": 128},
        {"batch_size": 1, "accumulation": 1, "workers": 2},
        [2, 1],
    ),
}
every_run = pytest.mark.parametrize("name", RUNS)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each run's folder. It holds the output, the last checkpoint and each launch's logs."""
    folders, launches = {}, []
    for name, (build, loop, kills) in RUNS.items():
        folder = folders[name] = tmp_path_factory.mktemp("run")
        tokenmill.build(CHATS, model=TINY_MODEL, output=folder / "out", workers=1, **build)
        settings = {"folder": folder / "out", "checkpoint": folder / "state", "epochs": EPOCHS}
        launches += [
            {"log": folder / f"log{number}", "killed_at": step, "settings": settings | loop}
            for number, step in enumerate([*kills, None])
        ]
    [loopback] = [name for _, name in socket.if_nameindex() if name in ("lo", "lo0")]
    done = subprocess.run(
        [sys.executable, ranks.__file__, json.dumps(launches, default=os.fspath)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return folders


def steps_of(folder):
    """The rows of each step, from both ranks, as the numbers of the output's rows."""
    rows = [row["input_ids"] for row in read_rows(folder / "out")]

    def number(padded):
        [found] = [
            n for n, ids in enumerate(rows) if padded == ids + [0] * (len(padded) - len(ids))
        ]
        return found

    steps = []
    for log in sorted(folder.glob("log*.0")):
        logs = (json.loads(file.read_text()) for file in (log, log.with_suffix(".1")))
        steps += [list(map(number, first + second)) for first, second in zip(*logs, strict=True)]
    return steps


@every_run
def test_each_epoch_trains_every_row_once(runs, name):
    count, steps = len(read_rows(runs[name] / "out")), steps_of(runs[name])
    assert count % ranks.RANKS, "the rows should not divide evenly"
    order = [row for step in steps for row in step]
    first, second = order[:count], order[count:]
    assert sorted(first) == sorted(second) == list(range(count))
    assert first != second


@every_run
def test_the_weights_are_those_of_one_process_that_takes_each_sample_alone(runs, name):
    rows = read_rows(runs[name] / "out")
    model, optimizer = ranks.model_and_optimizer()
    for step in steps_of(runs[name]):
        losses = []
        for row in (rows[number] for number in step):
            ends = torch.tensor([0, *row.get("seq_lengths", [len(row["labels"])])]).cumsum(0)
            for start, stop in pairwise(ends.tolist()):
                ids, labels = (
                    torch.tensor(row[key][start:stop]) for key in ("input_ids", "labels")
                )
                logits = model(ids[None]).logits[0]
                each = torch.nn.functional.cross_entropy(logits[:-1], labels[1:], reduction="none")
                losses.append(each[labels[1:] != -100])
        torch.cat(losses).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    saved = torch.load(runs[name] / "state")["model"]
    for key, weights in model.state_dict().items():
        torch.testing.assert_close(saved[f"module.{key}"], weights, rtol=1e-3, atol=1e-5)
