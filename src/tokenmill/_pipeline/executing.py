"""Starts the workers that were chosen."""

import socket
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._output.store import Disk, Folders
from tokenmill._pipeline.encode.keys import code_fingerprint
from tokenmill._pipeline.executors import Executor, in_processes, in_threads, on_ray
from tokenmill._pipeline.job import Job, Worker
from tokenmill._pipeline.workers import Workers


def start_workers(
    worker: Worker, workers: Workers, scratch: Path
) -> AbstractContextManager[Executor[Worker]]:
    if workers.kind == "threads":
        return in_threads(worker, workers.number)
    if workers.kind == "processes":
        return in_processes(partial(Worker, worker.job, worker.folders), workers.number, scratch)
    make = partial(_on_another_machine, worker.job, worker.folders, code_fingerprint())
    return on_ray(make, str(worker.job.running.ray), workers.number)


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
