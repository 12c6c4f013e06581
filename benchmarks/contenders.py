"""Runs tokenmill, another tool or an encoder alone on one input."""

import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

import jinja2
import pyarrow as pa
import pyarrow.compute as pc
import tokenizers
from corpus import Input, Row, save
from encoder_alone import ENCODERS
from families import Family
from measure import Failure, MemoryWatch, measure

from support.peers import LLAMAFACTORY, peer_environment

MAX_LENGTH = 4096
CORES = len(os.sched_getaffinity(0))
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
_AS_INSTALLED = ["-m", "tokenmill"]
# Blocks that are drafted while the encoder loads would hide in the start-up that is taken out.
_WITH_NO_HEAD_START = [
    "-c",
    "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'\n"
    "from tokenmill import _cli; from tokenmill._pipeline import workers\n"
    "workers.MOST_DRAFTED_AHEAD = 0; _cli.main()",
]
_LEAST_EXTRA_TIME = 0.05
_FEW_ROWS = 8
_CHECKED_TEXTS = 200
_HERE = Path(__file__).parent
_PROGRAMS = _HERE / "peers"
_DATATROVE = ["datatrove==0.10.1", "humanize==4.17.0", "loguru==0.8.0", "orjson==3.13.0"]
# Each one's program, and the packages that it needs apart from ours.
_PEERS = {
    "TRL": ("trl", None),
    "LLaMA-Factory": ("llamafactory", LLAMAFACTORY),
    "datatrove": ("datatrove", _DATATROVE),
    "datasets.map": ("datasets_map", None),
}


class Refusal(Exception):
    pass


class Outrun(Exception):
    """A tool was stopped, since it had already taken longer than another."""


@dataclass(frozen=True)
class Made:
    tokens: int
    trained: int
    id_sum: int
    rows: int | None = None

    def against(self, ours: Self) -> str:
        """How far another tool's tokens, and trained tokens, are from ours."""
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
    encoder: str = "tokenizers"


@dataclass(frozen=True)
class Figures:
    """One tool's run on the input that all tools get, and its speed with start-up taken out."""

    whole: Timing
    # In MB/s. None where the two sizes were too close, or took different encoders.
    steady: float | None

    @classmethod
    def of(cls, whole: Timing, other: Timing) -> Self:
        """The steady speed is the extra data over the extra time, between two sizes of input."""
        small, large = sorted((whole, other), key=lambda timing: timing.megabytes)
        extra = large.seconds - small.seconds
        can_tell = small.encoder == large.encoder and extra > _LEAST_EXTRA_TIME * small.seconds
        return cls(whole, (large.megabytes - small.megabytes) / extra if can_tell else None)


def time_tokenmill(family: Family, data: Input, other: Input | None, runs: int) -> Figures:
    """The whole process on `data`, and the steady speed between it and `other`."""
    builds = [(data, _AS_INSTALLED)]
    if other:
        small, large = sorted((data, other), key=lambda given: given.megabytes)
        builds += [(small, _AS_INSTALLED)] * (small is other) + [(large, _WITH_NO_HEAD_START)]
    # They take turns, so that a slow spell falls on all alike.
    rounds = [[_build(family, *build) for build in builds] for _ in range(runs)]
    timings = list(map(_median, zip(*rounds, strict=True)))
    return Figures(timings[0], Figures.of(*timings[-2:]).steady if other else None)


def _median(timings: Sequence[Timing]) -> Timing:
    seconds = statistics.median(timing.seconds for timing in timings)
    return replace(timings[0], seconds=seconds, peak_bytes=max(t.peak_bytes for t in timings))


def _build(family: Family, data: Input, program: list[str]) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *program, "build", data.path, "-o", f"{folder}/out"]
        command += ["--model", family.folder, "--max-length", MAX_LENGTH, "--pack", "--json"]
        if not data.is_text:
            # The trainers cut a long chat, where our default drops it.
            command += ["--template", family.template, "--overflow", "cut"]
        try:
            run = measure(command)
        except Failure as failure:
            if "Traceback" in failure.errors or "error: " not in failure.errors:
                raise
            raise Refusal(failure.errors.partition("error: ")[2]) from None
        shards = map(pa.ipc.open_stream, Path(folder).glob("out/train/*.arrow"))
        id_sum = sum(pc.sum(pc.list_flatten(s.read_all()["input_ids"])).as_py() for s in shards)
    report = run.result
    made = Made(
        report["tokens"], report["trained_tokens"], id_sum, report["splits"]["train"]["rows"]
    )
    return Timing(data.megabytes, run.seconds, run.peak_bytes, made, report["encoder"])


class Peer:
    """Another tool, started once for a tokenizer. The time that took is added to each run's."""

    def __init__(self, name: str, model: Path) -> None:
        self.name = name
        self._few_rows: dict[int, Timing] = {}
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

    def figures(
        self, family: Family, data: Input, settings: list[int], to_beat: float | None = None
    ) -> Figures:
        """The best of each figure, over these numbers of processes."""
        tried = []
        for processes in settings:
            with suppress(Outrun):
                whole = self._time(family, data, processes, to_beat)
                tried.append(Figures.of(whole, self._time_few_rows(family, data, processes)))
        if not tried:
            raise Outrun
        whole = min((figures.whole for figures in tried), key=lambda timing: timing.seconds)
        return Figures(whole, max(filter(None, (f.steady for f in tried)), default=None))

    def _time_few_rows(self, family: Family, data: Input, processes: int) -> Timing:
        """This is nearly all start-up, so one measurement serves every kind of data."""
        if processes not in self._few_rows:
            with tempfile.TemporaryDirectory() as folder:
                few = save(islice(data.rows(), _FEW_ROWS), Path(folder, "few.jsonl"))
                self._few_rows[processes] = _median(
                    [self._time(family, few, processes) for _ in range(2)]
                )
        return self._few_rows[processes]

    def _time(
        self, family: Family, data: Input, processes: int, to_beat: float | None = None
    ) -> Timing:
        with tempfile.TemporaryDirectory() as folder:
            path = data.path
            if self.name == "LLaMA-Factory":
                path = save(map(_as_sharegpt, data.rows()), Path(folder, "chats.jsonl")).path
            job = {
                "data": str(path),
                "is_text": data.is_text,
                "model": str(family.folder),
                "tagged_template": family.tagged_template,
                "llamafactory_template": family.llamafactory_template,
                "max_length": MAX_LENGTH,
                "processes": processes,
                "folder": folder,
                "most_seconds": to_beat and max(to_beat - self._start_seconds, 0.1),
            }
            print(json.dumps(job), file=self._process.stdin, flush=True)
            fork = self._answer()
            started = time.perf_counter()
            with MemoryWatch(fork) as memory:
                outcome = self._answer()
                seconds = self._start_seconds + time.perf_counter() - started
            if "refusal" in outcome:
                raise Refusal(outcome["refusal"])
            if "outrun" in outcome:
                raise Outrun
            made = Made(**self._answer())
        return Timing(data.megabytes, seconds, memory.peak_bytes, made)

    def _answer(self) -> Any:
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._log.seek(0)
        raise Failure([self.name], self._process.wait(), self._log.read().decode())


@cache
def _installed(name: str) -> tuple[str, dict[str, str]]:
    """Its program and environment, after one import off the clock, to compile and cache it."""
    short_name, requirements = _PEERS[name]
    variables = peer_environment(short_name, requirements) if requirements else os.environ
    program, variables = f"with_{short_name}", {**variables, **OFFLINE}
    command = [sys.executable, "-c", f"import os, {program}; os._exit(0)"]
    subprocess.run(command, cwd=_PROGRAMS, env=variables, check=True, capture_output=True)
    return program, variables


def _as_sharegpt(row: Row) -> Row:
    """The form in which LLaMA-Factory takes tool calls and reasoning."""
    roles = {"system": "system", "user": "human", "assistant": "gpt", "tool": "observation"}
    turns = []
    for message in row["messages"]:
        role, text = roles[message["role"]], message["content"]
        if calls := message.get("tool_calls"):
            role, text = "function_call", json.dumps([call["function"] for call in calls])
        if reasoning := message.get("reasoning_content"):
            text = f"<think>\n{reasoning}\n</think>\n\n{text}"
        turns.append({"from": role, "value": text})
    return {"conversations": turns, "tools": row.get("tools", "")}


def time_encoder(family: Family, small: Input, large: Input, runs: int) -> tuple[str, float]:
    """The fastest exact encoder, and its MB/s on the rest of `large` once it has seen `small`."""
    texts, seen = _render(family, large), sum(1 for _ in small.rows())
    tokenizer = family.folder / "tokenizer.json"
    checked = _reference(tokenizer).encode_batch_fast(
        texts[seen : seen + _CHECKED_TEXTS], add_special_tokens=False
    )
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump((texts[:seen], texts[seen:], [i for text in checked for i in text.ids]), file)
        file.flush()

        def run(name: str) -> float | None:
            program = _HERE / "encoder_alone.py"
            return measure([sys.executable, program, name, tokenizer, file.name]).result

        exact = [(seconds, name) for name in ENCODERS if (seconds := run(name))]
        if not exact:
            raise Refusal("no native encoder is exact")
        first, name = min(exact)
        seconds = statistics.median([first, *(run(name) for _ in range(runs - 1))])
    return name, (large.megabytes - small.megabytes) / seconds


@cache
def _reference(file: Path) -> tokenizers.Tokenizer:
    return tokenizers.Tokenizer.from_file(str(file))


def _render(family: Family, data: Input) -> list[str]:
    if data.is_text:
        return [row["text"] for row in data.rows()]
    jinja = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
    jinja.filters["tojson"] = partial(json.dumps, ensure_ascii=False)
    template = jinja.from_string(family.template.read_text(encoding="utf-8"))
    config = json.loads((family.folder / "tokenizer_config.json").read_bytes())
    named = {name: config[name] for name in ("bos_token", "eos_token")}
    return [
        template.render(
            messages=row["messages"], tools=json.loads(row.get("tools", "null")), **named
        )
        for row in data.rows()
    ]
