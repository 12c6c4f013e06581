"""tokenmill's speed beside each of its targets. Prints two Markdown tables."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path

from contenders import (
    CORES,
    MAX_LENGTH,
    OFFLINE,
    Figures,
    Outrun,
    Peer,
    time_encoder,
    time_tokenmill,
)
from corpus import Corpus, save
from families import NAMES, family
from measure import table, table_line
from options import shared_options

TRAINERS = ("LLaMA-Factory", "TRL")
WHOLE_PROCESS = {"llama3": 20, "qwen3": 20, "gemma3": 10, "llama2": 10}
# These have the steady-state targets too.
STEADY_STATE = ("llama3", "qwen3")
RUNS = [
    *("Tokenizer", "Data", "Tool", "Seconds", "Steady MB/s", "Peak MB", "Tokens", "Fill"),
    "Tokens / trained against ours",
]


class Trial:
    def __init__(self, given: argparse.Namespace, folder: Path) -> None:
        self._given, self._folder = given, folder
        self._corpus = Corpus(given.data, folder)
        self.runs: list[list[str]] = []

    def start(self) -> None:
        few = save(islice(self._corpus.bulk, 100), self._folder / "hundred.jsonl")
        trl = self._median_seconds("-c", "import os; from trl import SFTTrainer; os._exit(0)")
        helping = self._median_seconds("-m", "tokenmill", "--help")
        building = time_tokenmill(family("llama3"), few, None, self._given.runs).whole
        for what, seconds, share in (
            ("`tokenmill --help`", helping, 20),
            ("A 100-row build with Llama 3", building.seconds, 5),
        ):
            basis = f"{seconds:.2f} s against {trl:.2f} s"
            _judge(
                f"{what}, against importing TRL's trainer", trl / seconds, share, "1/{:.1f}", basis
            )

    def _median_seconds(self, *arguments: str) -> float:
        seconds = []
        for _ in range(self._given.runs):
            started = time.perf_counter()
            command = [sys.executable, *arguments]
            subprocess.run(command, env=os.environ | OFFLINE, check=True, capture_output=True)
            seconds.append(time.perf_counter() - started)
        return statistics.median(seconds)

    def bulk(self, model: str, peers: list[Peer]) -> None:
        given, chosen, name = self._given, family(model), NAMES[model]
        small, whole = self._corpus.inputs("bulk", [given.small, given.bulk])
        ours = time_tokenmill(chosen, whole, small if model in STEADY_STATE else None, given.runs)
        theirs: dict[str, Figures] = {}
        for peer in peers:
            # Where only the whole time counts, a trainer that has already lost need not finish.
            times = [f.whole.seconds for f in theirs.values() if model not in STEADY_STATE]
            with suppress(Outrun):
                to_beat = min(times, default=None)
                theirs[peer.name] = peer.figures(chosen, whole, given.processes, to_beat)
        self._record(model, "bulk", ours, theirs)
        seconds, best = min((figures.whole.seconds, peer) for peer, figures in theirs.items())
        basis = f"{ours.whole.seconds:.2f} s against {seconds:.1f} s ({best})"
        basis += "".join(f"; {p.name} was slower" for p in peers if p.name not in theirs)
        ratio = seconds / ours.whole.seconds
        _judge(f"{name}, whole process", ratio, WHOLE_PROCESS[model], "{:.1f}×", basis)
        if model in STEADY_STATE:
            speeds = {peer: figures.steady for peer, figures in theirs.items()}
            _judge_steady(f"{name}, steady state", ours, speeds, 30, "{:.1f}×")
            alone = dict([time_encoder(chosen, small, whole, given.runs)])
            _judge_steady(f"{name}, steady state against the encoder", ours, alone, 0.5, "{:.0%}")

    def tools(self, model: str, peers: list[Peer]) -> None:
        given, chosen = self._given, family(model, has_tools=True)
        is_plain = chosen.takes_only_plain_tools
        small, large = self._corpus.inputs("tools", [given.small, given.large], is_plain)
        ours = time_tokenmill(chosen, small, large, given.runs)
        theirs = {peer.name: peer.figures(chosen, small, given.processes) for peer in peers}
        kind = "tool calls" if is_plain else "tool calls with reasoning"
        self._record(model, kind, ours, theirs)
        speeds = {peer: figures.steady for peer, figures in theirs.items()}
        _judge_steady(f"{NAMES[model]}, {kind}, steady state", ours, speeds, 10, "{:.1f}×")

    def _record(self, model: str, kind: str, ours: Figures, theirs: dict[str, Figures]) -> None:
        for tool, figures in {"tokenmill": ours, **theirs}.items():
            run, made = figures.whole, figures.whole.made
            self.runs.append(
                [
                    *(NAMES[model], f"{kind}, {run.megabytes:.0f} MB", tool, f"{run.seconds:.2f}"),
                    f"{figures.steady:.1f}" if figures.steady else "?",
                    *(f"{run.peak_bytes / 1e6:,.0f}", f"{made.tokens:,}"),
                    f"{made.tokens / made.rows / MAX_LENGTH:.2%}",
                    "" if figures is ours else made.against(ours.whole.made),
                ]
            )


def _judge_steady(
    what: str, ours: Figures, speeds: dict[str, float | None], target: float, form: str
) -> None:
    if not ours.steady or not all(speeds.values()):
        cells = [what, "?", form.format(target), "?", "too little data to tell from start-up"]
        print(table_line(cells), flush=True)
        return
    speed, best = max((speed, name) for name, speed in speeds.items())
    basis = f"{ours.steady:.1f} MB/s against {speed:.2f} MB/s ({best})"
    _judge(what, ours.steady / speed, target, form, basis)


def _judge(what: str, figure: float, target: float, form: str, basis: str) -> None:
    goal = form.format(target).replace(".0", "")
    met = "yes" if figure >= target else "**no**"
    print(table_line([what, form.format(figure), goal, met, basis]), flush=True)


def main() -> None:
    parser = shared_options(__doc__)
    add, parts = parser.add_argument, ["start", "bulk", "tools"]
    add("--parts", nargs="+", choices=parts, default=parts, help="the targets to measure")
    add("--bulk", type=float, default=float("inf"), metavar="MB", help="the most of the corpus")
    given = parser.parse_args()
    print(f"On {CORES} cores, packed to {MAX_LENGTH}. No row is repeated, but tool calls repeat")
    print(
        "their turns' order and their tools' names, which flatters every tool's caches a little.\n"
    )
    print(table(["Figure", "Measured", "Target", "Met", "From"], []), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(given, Path(folder))
        try:
            if "start" in given.parts:
                trial.start()
            for model in given.models:
                _try_model(trial, model, given.parts)
        finally:
            print(f"\n{table(RUNS, trial.runs)}")


def _try_model(trial: Trial, model: str, parts: list[str]) -> None:
    steps = [trial.bulk] * ("bulk" in parts)
    steps += [trial.tools] * ("tools" in parts and model in STEADY_STATE)
    with ExitStack() as stack:
        folder = family(model).folder
        peers = [stack.enter_context(closing(Peer(name, folder))) for name in TRAINERS if steps]
        for step in steps:
            step(model, peers)


if __name__ == "__main__":
    main()
