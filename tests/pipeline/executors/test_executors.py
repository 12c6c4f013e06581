import os
import signal
import time
from functools import partial

import pytest

from tokenmill import TokenmillError
from tokenmill._pipeline.executors import in_processes, in_threads, usable_cores, workers_that_fit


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


def test_a_containers_limits_are_respected(tmp_path):
    (tmp_path / "cpu.max").write_text("max 100000\n")
    (tmp_path / "memory.max").write_text(f"{1 << 30}\n")
    assert usable_cores(tmp_path) == len(os.sched_getaffinity(0))
    assert workers_that_fit(tmp_path) == 1
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert usable_cores(tmp_path) == 1


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/job/step", {"job/cpu.max": "100000 100000", "job/step/memory.max": 2100 << 20}),
        (
            "4:memory:/job/step\n3:cpu,cpuacct:/job",
            {
                "cpu/job/cpu.cfs_quota_us": 100000,
                "cpu/job/cpu.cfs_period_us": 100000,
                "memory/job/memory.limit_in_bytes": 2100 << 20,
            },
        ),
    ],
)
def test_the_limits_of_a_job_on_a_shared_machine_are_respected(tmp_path, own, files):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert usable_cores(tmp_path, tmp_path / "own") == 1
    assert workers_that_fit(tmp_path, tmp_path / "own") == 2
