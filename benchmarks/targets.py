"""tokenmill's speed beside each of its targets. Prints Markdown tables as it goes."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from contenders import (
    CORES,
    MAX_LENGTH,
    OFFLINE,
    Figures,
    Peer,
    Refusal,
    Timing,
    build,
    median,
    time_tokenmill,
)
from corpus import Corpus, Input, Row, save
from families import NAMES, family
from measure import table, table_line

PARTS = ["agents", "history", "windows", "bulk", "encoder", "prompt", "length", "limit", "start"]
TRAINERS = ["TRL", "LLaMA-Factory"]
# How many times as fast as the faster trainer: as a whole process, and in the steady state.
ON_AGENTS = 25, 50
ON_BULK = {"llama3": (30, 50), "qwen3": (30, 50), "gemma3": (15, None), "llama2": (15, None)}
MOST_MEGABYTES_ON_BULK = 450
RUNS = [
    *("Tokenizer", "Data", "Tool", "MB", "Seconds", "First run", "Steady MB/s", "Peak MB"),
    *("Tokens", "Tokens / trained against ours"),
]


class Trial:
    """Each of PARTS is a method, which prints its lines of the first table."""

    def __init__(self, given: argparse.Namespace, folder: Path) -> None:
        self._given, self._folder = given, folder
        self._corpus = Corpus(given.data, folder)
        self._kept_history: Timing | None = None
        self.runs: list[list[str]] = []

    def agents(self) -> None:
        peers = self._given.peers
        ours, theirs = self._race("qwen3", "agents", peers, "--history", "keep")
        self._kept_history = ours.large
        what = "Agent traces, Qwen3, `--history keep`"
        _compare(what, ours, {n: f for n, f in theirs.items() if n in TRAINERS}, *ON_AGENTS)
        _compare(what, ours, {n: f for n, f in theirs.items() if n not in TRAINERS}, None, None)

    def history(self) -> None:
        data = self._whole("agents")
        kept = self._kept_history or self._median_build("qwen3", data, "--history", "keep")
        split = self._median_build("qwen3", data)
        self._record("qwen3", "agents, default history", "tokenmill", split)
        speeds = [timing.made.tokens / timing.seconds / 1e6 for timing in (split, kept)]
        what = "Agent traces, default history: output tokens a second, against `keep`"
        _at_least(what, speeds[0] / speeds[1], 1, "{:.1f} million against {:.1f}".format(*speeds))

    def windows(self) -> None:
        data = self._whole("agents")
        options = ["--max-length", 32768, "--max-tool-result", 8000, "--pack"]
        windowed = self._median_build("qwen3", data, *options)
        dropping = self._median_build("qwen3", data, *options, "--overflow", "drop")
        self._record("qwen3", "agents, windows of 32,768", "tokenmill", windowed)
        self._record("qwen3", "agents, dropped over 32,768", "tokenmill", dropping)
        speeds = [timing.made.tokens / timing.seconds / 1e6 for timing in (windowed, dropping)]
        what = "Agent traces in windows: output tokens a second, against none"
        _at_least(what, speeds[0] / speeds[1], 0.5, "{:.1f} million against {:.1f}".format(*speeds))
        answers = sum(m["role"] == "assistant" for row in data.rows() for m in row["messages"])
        share = windowed.trained_runs / answers
        basis = (
            f"{windowed.trained_runs:,} of {answers:,}; {dropping.trained_runs:,} without windows"
        )
        what = "Agent traces in windows: answers trained"
        _line(what, f"{share:.2%}", "99%", 0.99 <= share <= 1, basis)

    def bulk(self) -> None:
        peaks = {}
        for model in self._given.models:
            trainers = [name for name in self._given.peers if name in TRAINERS]
            ours, theirs = self._race(model, "bulk", trainers)
            _compare(f"Short chats, {NAMES[model]}", ours, theirs, *ON_BULK[model])
            peaks[NAMES[model]] = ours.large.peak_bytes / 1e6
        peak, most = max(peaks.values()), MOST_MEGABYTES_ON_BULK
        basis = ", ".join(f"{name} {megabytes:.0f}" for name, megabytes in peaks.items())
        _line("Short chats, peak memory", f"{peak:.0f} MB", f"at most {most}", peak <= most, basis)

    def encoder(self) -> None:
        from in_memory import encoder_seconds

        for model, kind, history in (("llama3", "bulk", "auto"), ("qwen3", "agents", "keep")):
            data = self._whole(kind)
            alone = encoder_seconds(family(model), data, history, CORES)
            whole = self._median_build(model, data, "--history", history).seconds
            what = f"A build of {kind}, {NAMES[model]}, against its encoder alone: time"
            basis = (
                f"{whole:.2f} s against {alone:.2f} s, which is {data.megabytes / alone:.0f} MB/s"
            )
            _line(what, f"{whole / alone:.1f}×", "at most 1.5×", whole <= 1.5 * alone, basis)

    def prompt(self) -> None:
        from in_memory import prompt_seconds

        for tokens, ours, theirs in prompt_seconds(family("qwen3"), self._corpus, 9000):
            what = f"`ChatTokenizer.prompt`, Qwen3, {tokens:,.0f} tokens, against transformers"
            _at_least(what, theirs / ours, 5, f"{ours * 1e6:,.0f} µs against {theirs * 1e6:,.0f}")

    def length(self) -> None:
        from in_memory import trace_seconds

        lengths = [self._given.messages // 10, self._given.messages]
        short, long = trace_seconds(family("qwen3"), self._corpus, lengths, 7)
        basis = f"{long * 1e3:,.1f} ms for {lengths[1]:,} messages, "
        basis += f"{short * 1e3:,.1f} ms for {lengths[0]:,}"
        what, ratio = "A chat ten times as long, unsplit: time", long / short
        _line(what, f"{ratio:.1f}×", "at most 12×", ratio <= 12, basis)

    def limit(self) -> None:
        """Each turn's reasoning splits the chat, and all but the first samples are too long."""
        take, turns, seconds = self._corpus.prose(), self._given.messages // 2, []
        for count in (turns, 1):
            # A short chat comes first, since a build that keeps no row fails.
            rows = [{"messages": _reasoned_turns(n, take)} for n in (1, count)]
            data = replace(save(rows, self._folder / "turns.jsonl"), is_packed=False)
            seconds.append(self._median_build("qwen3", data, "--max-length", MAX_LENGTH).seconds)
        what = f"A chat of {turns:,} turns with reasoning, `--max-length {MAX_LENGTH}`"
        _line(what, f"{seconds[0]:.2f} s", "", None, f"one turn takes {seconds[1]:.2f} s")

    def start(self) -> None:
        few = save(islice(self._corpus.bulk, 100), self._folder / "hundred.jsonl")
        trl = self._median_seconds("-c", "import os; from trl import SFTTrainer; os._exit(0)")
        for what, seconds, target in (
            ("`tokenmill --help`", self._median_seconds("-m", "tokenmill", "--help"), 20),
            ("A 100-row build with Llama 3", self._median_build("llama3", few).seconds, 5),
        ):
            basis = f"{seconds:.2f} s against {trl:.2f} s"
            _at_least(f"{what}, against importing TRL's trainer", trl / seconds, target, basis)

    def _race(
        self, model: str, kind: str, peers: list[str], *options: str
    ) -> tuple[Figures, dict[str, Figures]]:
        """tokenmill on all the data, and each other tool on its share of it."""
        given, chosen, whole = self._given, family(model), self._whole(kind)
        small = self._corpus.input(kind, whole.megabytes * min(given.peer_share, 0.25))
        share = small if given.peer_share <= 0.25 else self._share_of(kind, whole)
        with tempfile.TemporaryDirectory(dir=self._folder) as empty:
            # Nothing that an earlier run cached may help the first.
            os.environ["XDG_CACHE_HOME"] = empty
            first = build(chosen, whole, *options)
            ours = time_tokenmill(chosen, small, whole, given.runs, *options)
            same_rows = ours.small if share is small else build(chosen, share, *options)
            del os.environ["XDG_CACHE_HOME"]
        self._record(model, kind, "tokenmill", ours.large, ours.steady, first=first.seconds)
        theirs = {}
        for name in peers:
            try:
                with closing(Peer(name, chosen.folder)) as peer:
                    figures = theirs[name] = peer.figures(chosen, share)
            except Refusal as refusal:
                print(f"{name} refused {kind}: {str(refusal)[:300]}", file=sys.stderr)
                continue
            against = figures.large.made.against(same_rows.made)
            self._record(model, kind, name, figures.large, figures.steady, against=against)
        return ours, theirs

    def _whole(self, kind: str) -> Input:
        return self._corpus.input(kind, self._given.most)

    def _share_of(self, kind: str, whole: Input) -> Input:
        return self._corpus.input(kind, whole.megabytes * self._given.peer_share)

    def _median_build(self, model: str, data: Input, *options: object) -> Timing:
        return median([build(family(model), data, *options) for _ in range(self._given.runs)])

    def _median_seconds(self, *arguments: str) -> float:
        seconds = []
        for _ in range(self._given.runs):
            started = time.perf_counter()
            command = [sys.executable, *arguments]
            subprocess.run(command, env=os.environ | OFFLINE, check=True, capture_output=True)
            seconds.append(time.perf_counter() - started)
        return statistics.median(seconds)

    def _record(
        self,
        model: str,
        kind: str,
        tool: str,
        run: Timing,
        steady: float | None = None,
        first: float | None = None,
        against: str = "",
    ) -> None:
        cells = [NAMES[model], kind, tool, f"{run.megabytes:.1f}", f"{run.seconds:.2f}"]
        cells += [f"{first:.2f}" if first else "", f"{steady:.2f}" if steady else ""]
        self.runs.append([*cells, f"{run.peak_bytes / 1e6:,.0f}", f"{run.made.tokens:,}", against])
        print(f"    {table_line(self.runs[-1])}", file=sys.stderr, flush=True)


def _reasoned_turns(count: int, take: Callable[[int], str]) -> list[Row]:
    messages: list[Row] = []
    for _ in range(count):
        messages.append({"role": "user", "content": take(100)})
        messages.append({"role": "assistant", "reasoning_content": take(200), "content": take(200)})
    return messages


def _compare(
    what: str, ours: Figures, theirs: dict[str, Figures], whole: int | None, steady: int | None
) -> None:
    """Two lines, each against the tool that is fastest by that measure."""
    if not theirs:
        return
    if not ours.steady or not all(figures.steady for figures in theirs.values()):
        _line(what, "?", "", None, "too little data to tell from start-up")
        return
    run = ours.large
    seconds, name = min((f.seconds_for(run.megabytes), name) for name, f in theirs.items())
    measured = theirs[name].large.megabytes
    name += f", projected from {measured:.0f} MB" if measured < run.megabytes else ""
    basis = f"{run.seconds:.2f} s against {seconds:.1f} s ({name})"
    _at_least(f"{what}, whole process", seconds / run.seconds, whole, basis)
    speed, name = max((figures.steady, name) for name, figures in theirs.items())
    basis = f"{ours.steady:.1f} MB/s against {speed:.2f} MB/s ({name})"
    _at_least(f"{what}, steady state", ours.steady / speed, steady, basis)


def _at_least(what: str, ratio: float, target: float | None, basis: str) -> None:
    goal, is_met = (f"{target}×", ratio >= target) if target else ("", None)
    _line(what, f"{ratio:.{1 if ratio >= 3 else 2}f}×", goal, is_met, basis)


def _line(what: str, figure: str, target: str, is_met: bool | None, basis: str) -> None:
    met = {True: "yes", False: "**no**", None: ""}[is_met]
    print(table_line([what, figure, target, met, basis]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, peers = parser.add_argument, [*TRAINERS, "renderers"]
    add("data", type=Path, help="the folder with agents/ and bulk/")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="the targets to measure")
    add("--models", nargs="+", choices=NAMES, default=list(NAMES), help="the tokenizers for bulk")
    add("--peers", nargs="*", choices=peers, default=peers, help="the other tools")
    add("--peer-share", type=float, default=1, metavar="X", help="the share of the data they get")
    add("--runs", type=int, default=3, help="tokenmill's runs on each input; the median is used")
    add("--most", type=float, default=float("inf"), metavar="MB", help="use only this much data")
    add("--messages", type=int, default=2000, help="in the long chats of length and limit")
    given = parser.parse_args()
    print(f"On {CORES} cores. No row is repeated.\n")
    print(table(["Figure", "Measured", "Target", "Met", "From"], []), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(given, Path(folder))
        try:
            for part in given.parts:
                getattr(trial, part)()
        finally:
            if trial.runs:
                print(f"\n{table(RUNS, trial.runs)}")


if __name__ == "__main__":
    main()
