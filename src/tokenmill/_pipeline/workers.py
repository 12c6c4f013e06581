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

# A process takes about a second to start, so each needs this much text to be worth it.
_BYTES_PER_PROCESS = 8 << 20
_BYTES_PER_SLOW_PROCESS = 1 << 20
# Threads share one tokenizer, but parsing holds the GIL, so on more text processes are faster.
_MOST_FOR_THREADS = 400 << 20
_MOST_THREADS = 8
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
    asked = running.workers
    if any(code.content is None for found in files if found.steps for code in found.steps.codes()):
        if running.ray is not None:
            raise UsageError(
                "the function of map or where cannot be pickled, so it cannot be sent to Ray",
                "Put it in a file, and give it as FILE.py:FUNCTION.",
            )
        size, is_slow = min(size, _MOST_FOR_THREADS), False
    if running.ray is not None:
        return Workers("ray", asked or 0)
    if size < min(2 * _BYTES_PER_SLOW_PROCESS, _MOST_FOR_THREADS):
        # This is about one block. The second thread loads the tokenizer meanwhile.
        return Workers("threads", min(asked or 2, 2))
    from loky import cpu_count

    cores = asked or cpu_count()
    if not is_slow and size <= _MOST_FOR_THREADS:
        return Workers("threads", min(cores, _MOST_THREADS))
    worth_it = size // (_BYTES_PER_SLOW_PROCESS if is_slow else _BYTES_PER_PROCESS)
    processes = min(cores, worth_it, asked or workers_that_fit())
    return Workers("processes", processes) if processes > 1 else Workers("threads", 1)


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
