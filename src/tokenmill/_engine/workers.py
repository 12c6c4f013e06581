"""Chooses how a build's blocks are encoded, and by whom."""

import socket
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from tokenmill._encoders import shares_well_among_threads
from tokenmill._engine.job import Job, Worker
from tokenmill._engine.keys import code_fingerprint
from tokenmill._engine.sources import SourceFile
from tokenmill._errors import TokenmillError, UsageError
from tokenmill._examples.labeller import Route
from tokenmill._executors import (
    Executor,
    in_processes,
    in_threads,
    on_ray,
    usable_cores,
    workers_that_fit,
)
from tokenmill._store import Disk, Folders

# Under this, `tokenizers` has finished before a native encoder would have loaded.
_WORTH_A_NATIVE_ENCODER = 1_500_000
# A process takes seconds to load its tokenizers, so it needs this much text to earn its keep.
_BYTES_PER_PROCESS = 8 << 20
_BYTES_PER_SLOW_PROCESS = 1 << 20
# Threads share one loading, but parsing holds the GIL, so past this much text processes win.
_MOST_FOR_THREADS = 400 << 20
# With so few cores they would win too little to pay for a tokenizer in each.
_CORES_FOR_THREADS = 2
_MOST_THREADS = 8
# Standard input is rarely used for a few rows.
_UNKNOWN_SIZE = 16 << 20


def text_size(files: Sequence[SourceFile]) -> int:
    sizes = (entry.file.text_size for entry in files)
    return sum(_UNKNOWN_SIZE if size is None else size for size in sizes)


def choose_route(size: int, verify: bool) -> Route:
    return "native" if verify or size >= _WORTH_A_NATIVE_ENCODER else "compiled"


def start_workers(
    worker: Worker, size: int, scratch: Path
) -> AbstractContextManager[Executor[Worker]]:
    job, asked = worker.job, worker.job.running.workers
    if job.running.ray is not None:
        make = partial(_on_another_machine, job, worker.folders, code_fingerprint())
        return on_ray(make, job.running.ray, asked)
    cores = asked or usable_cores()
    is_slow = job.verify or job.route == "reference"
    suits_threads = size <= _MOST_FOR_THREADS or cores <= _CORES_FOR_THREADS
    if not is_slow and suits_threads and shares_well_among_threads(job.model):
        if job.route == "native" and cores > 1:
            worker.labeller(0).encoders.start_loading()
        return in_threads(worker, min(cores, _MOST_THREADS))
    worth_it = size // (_BYTES_PER_SLOW_PROCESS if is_slow else _BYTES_PER_PROCESS)
    processes = min(cores, worth_it, asked or workers_that_fit())
    if processes < 2:
        return in_threads(worker, 1)
    return in_processes(partial(Worker, job, worker.folders), processes, scratch)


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
