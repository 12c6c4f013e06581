import gzip
import json
import os
import signal
import subprocess
import threading
import time
from functools import partial
from itertools import chain

import pytest

from support.small_parts import command
from support.tiny import chat
from tokenmill import TokenmillError
from tokenmill._config.settings import Running
from tokenmill._pipeline.executors import in_processes, in_threads, workers_that_fit
from tokenmill._pipeline.workers import choose_workers


def test_the_first_error_in_order_is_the_one_reported():
    def work(_, number):
        time.sleep(0.05 if number == 1 else 0)
        if number:
            raise ValueError(number)

    def tasks():
        yield from range(3)
        raise OSError("the cutter failed later")

    with in_threads(None, 3) as executor, pytest.raises(ValueError, match="1"):
        list(executor.map(work, tasks()))


def test_a_killed_worker_is_a_clear_error(tmp_path):
    with (
        pytest.raises(TokenmillError, match="worker process was killed"),
        in_processes(partial(os.getpid), 2, tmp_path) as executor,
    ):
        list(executor.map(os.kill, [signal.SIGKILL]))


def test_a_containers_memory_limit_is_respected(tmp_path):
    (limit := tmp_path / "memory.max").write_text(f"{2100 << 20}\n")
    assert workers_that_fit(limit) == 2
    limit.write_text("max\n")
    assert workers_that_fit(limit) == workers_that_fit(tmp_path / "absent")


def test_later_tasks_go_on_while_a_long_one_runs():
    last_began = threading.Event()

    def work(_, number):
        if number == 40:
            last_began.set()
        return number > 0 or last_began.wait(60)

    with in_threads(None, 2) as executor:
        assert all(executor.map(work, range(41)))


def test_files_that_workers_cut_themselves_give_the_bytes_of_one_worker(tmp_path):
    """Each file is a compressed proxy's log of several blocks, so it is read twice."""
    (data := tmp_path / "data").mkdir()
    for number in range(4):
        turns = [chat(f"question {number} {n} " * 5, f"answer {n}")["messages"] for n in range(9)]
        rows = [{"messages": list(chain(*turns[:end]))} for end in range(1, 10)]
        lines = "".join(f"{json.dumps(row)}\n" for row in rows)
        (data / f"{number}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    made = []
    for workers in (1, 2):
        build = command(data, "--workers", workers, "--json", "--overwrite", "-o", tmp_path / "out")
        report = json.loads(subprocess.run(build, check=True, capture_output=True).stdout)
        assert (report["samples"], report["answers"]["trained"]) == (4, 36)
        made.append((tmp_path / "out" / "checksums.json").read_text())
    assert made[0] == made[1]


@pytest.mark.parametrize(
    ("megabytes", "cores", "kind"),
    [(1, 64, "threads"), (100, 2, "threads"), (100, 8, "processes"), (1000, 2, "processes")],
)
def test_processes_are_used_where_they_repay_their_start(megabytes, cores, kind):
    chosen = choose_workers(megabytes * 10**6, [], Running(workers=cores), is_slow=False)
    assert chosen.kind == kind
