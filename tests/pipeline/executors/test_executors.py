import os
import signal
import time
from functools import partial

import pytest

from tokenmill import TokenmillError
from tokenmill._pipeline.executors import in_processes, in_threads, workers_that_fit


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
