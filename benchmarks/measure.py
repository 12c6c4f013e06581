"""Runs a command as a whole process, and measures its time and memory."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import Any

import psutil


@dataclass(frozen=True)
class Run:
    seconds: float
    # Anonymous memory, summed over the process and its children.
    peak_bytes: int
    # The JSON that it printed.
    result: Any


def measure(command: list[Any], environment: dict[str, str] | None = None) -> Run:
    peak, done = [0], Event()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=errors,
            env=os.environ | (environment or {}),
        )
        watcher = Thread(target=_watch, args=(psutil.Process(process.pid), peak, done))
        watcher.start()
        status = process.wait()
        seconds = time.perf_counter() - started
        done.set()
        watcher.join()
        output.seek(0)
        errors.seek(0)
        if status:
            raise SystemExit(f"{command} failed:\n{errors.read().decode()[-3000:]}")
        return Run(seconds, peak[0], json.load(output))


def _watch(process: psutil.Process, peak: list[int], done: Event) -> None:
    family, looked = [process], 0.0
    while not done.wait(0.05):
        with suppress(psutil.Error):
            # Listing children reads every process on the machine, so it is done less often.
            if time.monotonic() - looked > 0.5:
                family, looked = [process, *process.children(recursive=True)], time.monotonic()
        peak[0] = max(peak[0], sum(_anonymous_bytes(member.pid) for member in family))


def _anonymous_bytes(pid: int) -> int:
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                return int(line.split()[1]) * 1024
    return 0


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
