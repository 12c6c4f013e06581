"""Runs tokenmill, or another tool, on one input, and says what it took and what it made."""

import heapq
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from corpus import Input, Row, save
from families import Family
from measure import Failure, MemoryWatch, measure

from support.peers import LLAMAFACTORY, peer_environment

MAX_LENGTH = 4096
CORES = len(os.sched_getaffinity(0))
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
# Two times that differ by less than this share are too close to give a steady speed.
_LEAST_EXTRA_TIME = 0.05
_FEW_ROWS = 8
_PROGRAMS = Path(__file__).with_name("peers")
DATATROVE = ["datatrove==0.10.1", "humanize==4.17.0", "loguru==0.8.0", "orjson==3.13.0"]
_RENDERERS = [
    *("renderers==0.1.12", "jiter==0.21.0", "openai==3.76.1", "openai-harmony==0.0.8"),
    *("prime-pydantic-config==0.4.3", "sniffio==1.3.1", "httpx==0.29.0", "httpcore==1.0.9"),
]
# Each tool's program in peers/, and the packages that it needs besides ours.
_PEERS = {
    "TRL": ("trl", None),
    "LLaMA-Factory": ("llamafactory", LLAMAFACTORY),
    "renderers": ("renderers", _RENDERERS),
    "datatrove": ("datatrove", DATATROVE),
    "datasets.map": ("datasets_map", None),
}


class Refusal(Exception):
    """A tool would not take the data."""


@dataclass(frozen=True)
class Made:
    tokens: int
    trained: int
    id_sum: int

    def against(self, ours: Self) -> str:
        """How far another tool's counts of tokens, and of trained tokens, are from ours."""
        if (self.tokens, self.id_sum) == (ours.tokens, ours.id_sum):
            tokens = "same"
        else:
            tokens = f"{self.tokens / ours.tokens - 1:+.1%}"
        trained = self.trained / ours.trained - 1
        return f"{tokens} / {f'{trained:+.1%}' if trained else 'same'}"


@dataclass(frozen=True)
class Timing:
    megabytes: float
    seconds: float
    peak_bytes: int
    made: Made
    # Unbroken runs of trained tokens, which are answers if nothing is masked. Only for tokenmill.
    trained_runs: int = 0


@dataclass(frozen=True)
class Figures:
    """One tool's times on two sizes of input. Their difference is free of start-up."""

    small: Timing
    large: Timing

    @property
    def steady(self) -> float | None:
        """Extra megabytes over extra seconds, or None if the two times are too close to tell."""
        extra = self.large.seconds - self.small.seconds
        if extra <= _LEAST_EXTRA_TIME * self.small.seconds:
            return None
        return (self.large.megabytes - self.small.megabytes) / extra

    def seconds_for(self, megabytes: float) -> float | None:
        """The measured time, plus any further megabytes at the steady speed."""
        further = megabytes - self.large.megabytes
        if not further:
            return self.large.seconds
        return self.steady and self.large.seconds + further / self.steady


def time_tokenmill(family: Family, small: Input, large: Input, runs: int, *options: Any) -> Figures:
    # The two sizes take turns, so that a slow spell of the machine falls on both.
    rounds = [[build(family, data, *options) for data in (small, large)] for _ in range(runs)]
    return Figures(*map(median, zip(*rounds, strict=True)))


def median(timings: Sequence[Timing]) -> Timing:
    """The median time, with the highest peak of memory."""
    seconds = statistics.median(timing.seconds for timing in timings)
    return replace(timings[0], seconds=seconds, peak_bytes=max(t.peak_bytes for t in timings))


def build(family: Family, data: Input, *options: Any) -> Timing:
    """One run of the `tokenmill build` command."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tokenmill", "build", data.path, "-o", f"{folder}/out"]
        command += ["--model", family.folder, "--json", *options]
        if not data.is_text:
            command += ["--template", family.template]
        if data.is_packed:
            command += ["--max-length", MAX_LENGTH, "--pack"]
        if data.is_packed and not data.is_text:
            # The trainers cut a long chat, where our default drops it.
            command += ["--overflow", "cut"]
        try:
            run = measure(command)
        except Failure as failure:
            if "Traceback" in failure.errors or "error: " not in failure.errors:
                raise
            raise Refusal(failure.errors.partition("error: ")[2]) from None
        id_sum = trained_runs = 0
        for path in Path(folder).glob("out/train/*.arrow"):
            shard = pa.ipc.open_stream(path).read_all()
            id_sum += pc.sum(pc.list_flatten(shard["input_ids"])).as_py()
            trained = pc.list_flatten(shard["labels"]).to_numpy() != -100
            trained_runs += int((trained[1:] > trained[:-1]).sum())
    made = Made(run.result["tokens"], run.result["trained_tokens"], id_sum)
    return Timing(data.megabytes, run.seconds, run.peak_bytes, made, trained_runs)


class Peer:
    """Another tool, which imports its packages and loads a tokenizer once, and forks for each run.

    The time that it took to start is added to each run's.
    """

    def __init__(self, name: str, model: Path) -> None:
        self.name = name
        program, variables = _installed(name)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        started = time.perf_counter()
        self._process = subprocess.Popen(
            [sys.executable, _PROGRAMS / f"{program}.py", model],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=variables,
            text=True,
        )
        self._answer()
        self._start_seconds = time.perf_counter() - started

    def close(self) -> None:
        self._process.communicate()
        self._log.close()

    def figures(self, family: Family, data: Input) -> Figures:
        """One run on a few short rows, which is nearly all start-up, and one on the data."""
        with tempfile.TemporaryDirectory() as folder:
            shortest = heapq.nsmallest(_FEW_ROWS, data.rows(), key=lambda row: len(str(row)))
            few = save(shortest, Path(folder, "few.jsonl"))
            return Figures(
                self._time(family, replace(data, path=few.path)), self._time(family, data)
            )

    def _time(self, family: Family, data: Input) -> Timing:
        with tempfile.TemporaryDirectory() as folder:
            path = data.path
            if not data.is_text:
                convert = _as_sharegpt if self.name == "LLaMA-Factory" else _for_datasets
                path = save(map(convert, data.rows()), Path(folder, "chats.jsonl")).path
            job = {
                "data": str(path),
                "is_text": data.is_text,
                "model": str(family.folder),
                "tagged_template": family.tagged_template,
                "llamafactory_template": family.llamafactory_template,
                "max_length": MAX_LENGTH if data.is_packed else None,
                "processes": CORES,
                "folder": folder,
            }
            print(json.dumps(job), file=self._process.stdin, flush=True)
            fork = self._answer()
            started = time.perf_counter()
            with MemoryWatch(fork) as memory:
                outcome = self._answer()
                seconds = self._start_seconds + time.perf_counter() - started
            if "refusal" in outcome:
                raise Refusal(outcome["refusal"])
            made = Made(**self._answer())
        return Timing(data.megabytes, seconds, memory.peak_bytes, made)

    def _answer(self) -> Any:
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._log.seek(0)
        raise Failure([self.name], self._process.wait(), self._log.read().decode())


@cache
def _installed(name: str) -> tuple[str, dict[str, str]]:
    """The tool's program and environment. It is imported once, untimed, to cache its bytecode."""
    short_name, requirements = _PEERS[name]
    variables = peer_environment(short_name, requirements) if requirements else os.environ
    program, variables = f"with_{short_name}", {**variables, **OFFLINE}
    command = [sys.executable, "-c", f"import os, {program}; os._exit(0)"]
    done = subprocess.run(command, cwd=_PROGRAMS, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise Failure(command, done.returncode, done.stderr)
    return program, variables


def _for_datasets(row: Row) -> Row:
    """With its tools as a JSON string, since `datasets` needs one type for a whole column."""
    messages = [
        message | {"role": "system"} if message["role"] == "developer" else message
        for message in row["messages"]
    ]
    return {"messages": messages} | ({"tools": _tools_as_text(row)} if "tools" in row else {})


def _tools_as_text(row: Row) -> str:
    tools = row.get("tools") or []
    return tools if isinstance(tools, str) else json.dumps(tools, ensure_ascii=False)


def _as_sharegpt(row: Row) -> Row:
    """LLaMA-Factory's form. It needs the two sides to alternate, so neighbours are joined."""
    system, turns = [], []
    for message in row["messages"]:
        role, text = message["role"], message["content"]
        if role in ("system", "developer"):
            system.append(text)
            continue
        speaker = {"user": "human", "assistant": "gpt", "tool": "observation"}[role]
        if calls := message.get("tool_calls"):
            speaker, text = "function_call", f"{text}<tool_call>{_calls_as_text(calls)}</tool_call>"
        if reasoning := message.get("reasoning_content"):
            text = f"<think>\n{reasoning}\n</think>\n\n{text}"
        if turns and (role == "assistant") == (turns[-1]["from"] in ("gpt", "function_call")):
            text = f"{turns.pop()['value']}\n{text}"
        turns.append({"from": speaker, "value": text})
    tools = _tools_as_text(row) if row.get("tools") else ""
    return {"conversations": turns, "system": "\n".join(system), "tools": tools}


def _calls_as_text(calls: list[Row]) -> str:
    functions = [call["function"] for call in calls]
    parsed = [
        f | {"arguments": json.loads(f["arguments"])} if isinstance(f["arguments"], str) else f
        for f in functions
    ]
    # An argument that spells </tool_call> must not end the block.
    return json.dumps(parsed).replace("<", "\\u003c")
