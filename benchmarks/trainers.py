"""tokenmill beside TRL and LLaMA-Factory, each on all the data. Prints a Markdown table."""

import argparse
import tempfile
from pathlib import Path

from corpus import Corpus
from families import NAMES, family
from measure import build, in_turns, table, table_line
from peers.running import MAX_LENGTH, TRAINERS, run_trainer

WORK = [("agents", "qwen3"), ("bulk", "llama3"), ("bulk", "qwen3"), ("bulk", "gemma3")]
HEADER = [
    *("Data", "Model", "tokenmill, defaults", "tokenmill", *TRAINERS, "Times as fast as TRL"),
    *("Peak MB: ours, theirs", "Their tokens / trained tokens against ours"),
]


def cells_of(kind: str, model: str, corpus: Corpus, folder: Path, runs: int) -> list[str]:
    data, chosen = corpus.input(kind), family(model)
    limit = MAX_LENGTH if kind == "bulk" else None
    options = ["--model", chosen.folder, "--template", chosen.template]
    options += ["--max-length", limit, "--pack"] if limit else []
    # The trainers cut a long chat, and make one sample of a trace.
    as_theirs = ["--overflow", "cut"] if limit else ["--history", "keep"]
    commands = {
        name: build(data.path, folder / name, *options, *own)
        for name, own in (("defaults", []), ("same", as_theirs))
    }
    default, ours = in_turns(commands, runs).values()
    theirs = {name: run_trainer(name, chosen, data, limit) for name in TRAINERS}
    keys = "tokens", "trained_tokens"
    differences = (
        " / ".join(f"{run.result[key] / ours.result[key] - 1:+.1%}" for key in keys)
        for run in theirs.values()
    )
    trl, least = theirs["TRL"].seconds, min(run.peak_bytes for run in theirs.values())
    return [
        "Short chats" if limit else "Agent traces",
        NAMES[model],
        *(f"{run.seconds:.1f}" for run in (default, ours, *theirs.values())),
        f"{trl / default.seconds:.0f}×, {trl / ours.seconds:.0f}×",
        f"{max(default.peak_bytes, ours.peak_bytes) / 1e6:,.0f}, {least / 1e6:,.0f}",
        "; ".join(differences),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with agents/ and bulk/")
    parser.add_argument("--runs", type=int, default=3, help="of tokenmill; the median is shown")
    given = parser.parse_args()
    print(table(HEADER, []), flush=True)
    with tempfile.TemporaryDirectory() as name:
        corpus = Corpus(given.data, Path(name))
        for kind, model in WORK:
            print(table_line(cells_of(kind, model, corpus, Path(name), given.runs)), flush=True)


if __name__ == "__main__":
    main()
