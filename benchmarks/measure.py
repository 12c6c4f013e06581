"""Runs a command as a whole process, and measures its time and memory."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from threading import Event, Thread
from typing import Any, Self

import psutil

# Time every tool with its bytecode cached, as it is once installed.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass(frozen=True)
class Run:
    seconds: float
    # These two are of the process and its children. Only anonymous memory counts.
    cpu_seconds: float
    peak_bytes: int
    # The JSON that it printed.
    result: Any


class Failure(SystemExit):
    def __init__(self, command: list[Any], status: int, errors: str) -> None:
        super().__init__(f"{command} failed with status {status}:\n{errors[-3000:]}")
        self.errors = errors


def measure(command: list[Any], environment: dict[str, str] | None = None) -> Run:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=errors,
            env=os.environ | (environment or {}),
        )
        with MemoryWatch(process.pid) as memory:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = status = os.waitstatus_to_exitcode(status)
            seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if status:
            raise Failure(command, status, errors.read().decode())
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Run(seconds, cpu_seconds, memory.peak_bytes, json.loads(output.read() or "null"))


def in_turns(commands: dict[Any, list[Any]], runs: int) -> dict[Any, Run]:
    """Return each command's median times and highest peak. A slow spell falls on all of them."""
    for command in commands.values():
        # The first build with a tokenizer also checks the encoder.
        measure(command)
    rounds = [[measure(command) for command in commands.values()] for _ in range(runs)]
    return {
        name: Run(
            median(run.seconds for run in own),
            median(run.cpu_seconds for run in own),
            max(run.peak_bytes for run in own),
            own[0].result,
        )
        for name, own in zip(commands, zip(*rounds, strict=True), strict=True)
    }


def build(data: Path, output: Path, *options: Any, python: Any = sys.executable) -> list[Any]:
    command = [python, "-m", "tokenmill", "build", data, "-o", output]
    return [*command, "--overwrite", "--json", *options]


class MemoryWatch:
    """The peak anonymous memory of a process and its children. A shared page counts once."""

    def __init__(self, pid: int) -> None:
        self.peak_bytes = 0
        self._process = psutil.Process(pid)
        self._done = Event()
        self._thread = Thread(target=self._watch)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        children_bytes, next_look = 0, 0.0
        while not self._done.wait(0.02):
            if time.monotonic() > next_look:
                # Reading the children's memory is slow, so spend at most 2% of a core on it.
                spent = time.thread_time()
                children_bytes = self._children_bytes()
                next_look = time.monotonic() + 50 * (time.thread_time() - spent)
            own_bytes = _sizes(self._process.pid, "status").get("RssAnon", 0)
            self.peak_bytes = max(self.peak_bytes, own_bytes + children_bytes)

    def _children_bytes(self) -> int:
        with suppress(psutil.Error):
            sizes = [_sizes(c.pid, "smaps_rollup") for c in self._process.children(recursive=True)]
            # A fork's pages are its parent's until it writes to them.
            return sum(min(size["Anonymous"], size["Private_Dirty"]) for size in sizes if size)
        return 0


def _sizes(pid: int, file: str) -> dict[str, int]:
    with suppress(OSError):
        text = Path(f"/proc/{pid}/{file}").read_text()
        return {name: int(n) * 1024 for name, n in re.findall(r"(\w+):\s+(\d+) kB", text)}
    return {}


def table_line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(map(table_line, [header, ["---", *["--:"] * (len(header) - 1)], *rows]))
