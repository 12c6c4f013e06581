"""Chooses whether threads, processes or Ray encode a build's blocks, and starts them."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._config.settings import Running
from tokenmill._output.store import Disk, Folders
from tokenmill._pipeline.encode.keys import code_fingerprint
from tokenmill._pipeline.executors import (
    Executor,
    in_processes,
    in_threads,
    on_ray,
    workers_that_fit,
)
from tokenmill._pipeline.job import Job, Worker
from tokenmill._pipeline.sources import SourceFile

# A process takes as long to start as to encode this much text, or a tenth of it without the core.
_BYTES_TO_START = 12 << 20
_SLOWER_WITHOUT_CORE = 10
# Threads share one tokenizer, but half of the work holds the GIL, so more of them gain little.
_MOST_THREADS, _GAIN_OF_THREADS = 3, 1.6
_SMALLEST_SHARED = 2 << 20
# Standard input is assumed to have this size.
_UNKNOWN_SIZE = 16 << 20


class Workers(NamedTuple):
    kind: Literal["threads", "processes", "ray"]
    # On Ray, 0 is as many as the cluster has.
    number: int


def text_size(files: Sequence[SourceFile]) -> int:
    sizes = (found.file.text_size for found in files)
    return sum(_UNKNOWN_SIZE if size is None else size for size in sizes)


def choose_workers(
    size: int, files: Sequence[SourceFile], running: Running, is_slow: bool
) -> Workers:
    """`is_slow` says that Python labels or encodes the rows, which threads cannot share."""
    asked, steps = running.workers, (found.steps for found in files if found.steps)
    can_travel = all(code.content is not None for own in steps for code in own.codes())
    if running.ray is not None:
        if not can_travel:
            raise UsageError(
                "the function of map or where cannot be pickled, so it cannot be sent to Ray",
                "Put it in a file, and give it as FILE.py:FUNCTION.",
            )
        return Workers("ray", asked or 0)
    if size < _SMALLEST_SHARED:
        # This is about one block. The second thread loads the tokenizer meanwhile.
        return Workers("threads", min(asked or 2, 2))
    from loky import cpu_count

    cores, work = asked or cpu_count(), size * (_SLOWER_WITHOUT_CORE if is_slow else 1)
    processes = min(cores, 3 * work // _BYTES_TO_START, asked or workers_that_fit())
    with_threads = work if is_slow else work / _GAIN_OF_THREADS
    if can_travel and processes > 1 and _BYTES_TO_START + work / processes < with_threads:
        return Workers("processes", processes)
    return Workers("threads", 1 if is_slow else min(cores, _MOST_THREADS))


def start_workers(
    worker: Worker, workers: Workers, scratch: Path
) -> AbstractContextManager[Executor[Worker]]:
    if workers.kind == "threads":
        return _in_threads(worker, workers.number)
    if workers.kind == "processes":
        return in_processes(partial(Worker, worker.job, worker.folders), workers.number, scratch)
    make = partial(_on_another_machine, worker.job, worker.folders, code_fingerprint())
    return on_ray(make, str(worker.job.running.ray), workers.number)


@contextmanager
def _in_threads(worker: Worker, count: int) -> Iterator[Executor[Worker]]:
    with in_threads(worker, count) as executor:
        if count > 1 and worker.job.model:
            # The tokenizer loads without the GIL, while the main thread probes the templates.
            executor.submit(lambda own, _: own.encoder.native(), None)
        try:
            yield executor
        except BaseException:
            # Only the main thread sees Ctrl-C, and it then waits for the others.
            worker.cancel()
            raise


def _on_another_machine(job: Job, folders: Folders, code: str) -> Worker:
    if code_fingerprint() != code:
        raise TokenmillError(
            f"{socket.gethostname()} has another version of Python, tokenmill, tokenizers, Jinja2 "
            "or msgspec than this machine, so it might encode differently",
            "Install the same versions on every node.",
        )
    for folder in (folders.blocks, folders.scratch, folders.unfinished):
        if isinstance(folder, Disk) and not folder.exists():
            raise UsageError(
                f"{socket.gethostname()} cannot see {folder}",
                "With --ray, give -o, --work-dir and --cache a folder that all nodes share, "
                "or a URL such as s3://bucket/out.",
            )
    return Worker(job, folders)
