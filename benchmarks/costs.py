"""What a build costs beside an earlier tokenmill's, and what its parts cost alone."""

import argparse
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path
from statistics import median

from corpus import Corpus, save
from families import family
from measure import build, in_turns, measure, table

import tokenmill
from support.peers import peer_environment

PARTS = Path(__file__).with_name("parts_alone.py")
PACKED = ["--max-length", 4096, "--pack"]
# Rendered chats are saved with this between them.
BETWEEN = "\U0010fffd"


def builds(given: argparse.Namespace, folder: Path) -> str:
    qwen3, llama3 = (["--model", family(name).folder] for name in ("qwen3", "llama3"))
    bulk, agents = given.data / "bulk", given.data / "agents"
    few = save(islice(Corpus(given.data, folder).bulk, 100), folder / "few.jsonl").path
    cleaning = ["--near-dedupe", "--validation", 0.01]
    work = {
        "Short chats, Llama 3": [bulk, *llama3, *PACKED],
        "Short chats, Qwen3": [bulk, *qwen3, *PACKED],
        "The same, `--near-dedupe --validation 0.01`": [bulk, *qwen3, *PACKED, *cleaning],
        "Agent traces, Qwen3, `--history keep`": [agents, *qwen3, "--history", "keep"],
        "100 short chats, Qwen3": [few, *qwen3],
    }
    pythons = {"now": sys.executable} | ({"before": given.baseline} if given.baseline else {})
    commands = {
        (what, when): build(data, folder / when, *options, python=python)
        for what, (data, *options) in work.items()
        for when, python in pythons.items()
    }
    runs, lines = in_turns(commands, given.runs), []
    for what in work:
        now, before = runs[what, "now"], runs.get((what, "before"))
        cells = [f"{now.seconds:.2f}", f"{now.cpu_seconds:.2f}", f"{now.peak_bytes / 1e6:.0f}"]
        if before:
            cells += [f"{before.seconds:.2f}", f"{before.cpu_seconds:.2f}"]
            cells += [f"{now.seconds / before.seconds:.2f}"]
            cells += [f"{now.cpu_seconds / before.cpu_seconds:.2f}"]
        lines.append([what, *cells])
    header = ["Build", "Seconds", "CPU seconds", "Peak MB"]
    against = ["Baseline's seconds", "Its CPU seconds", "Ratio of seconds", "Of CPU seconds"]
    return table(header + against * bool(given.baseline), lines)


def parts(given: argparse.Namespace, folder: Path) -> str:
    model, lines = family("qwen3").folder, []
    variables = peer_environment("fastokens", ["fastokens==0.3.5"])
    chat = tokenmill.ChatTokenizer(model, history="keep")
    for kind in ("bulk", "agents"):
        rows = getattr(Corpus(given.data, folder), kind)
        samples = (s for row in rows for s in chat.encode(row["messages"], row.get("tools")))
        texts = folder / "texts"
        texts.write_bytes(BETWEEN.join(chat.decode(s.input_ids) for s in samples).encode())
        command = [sys.executable, PARTS, given.data / kind, model, texts, folder / "written"]
        results = [measure(command, variables).result for _ in range(given.runs)]
        lines.append([kind, *(f"{median(r[key] for r in results):.2f}" for key in results[0])])
    return table(["CPU seconds", *results[0]], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with agents/ and bulk/")
    parser.add_argument("--baseline", metavar="PYTHON", help="one that has another tokenmill")
    parser.add_argument("--runs", type=int, default=5, help="the median is shown")
    given = parser.parse_args()
    if given.baseline:
        subprocess.run([given.baseline, "-c", "import tokenmill._base._native"], check=True)
    with tempfile.TemporaryDirectory() as name:
        print(builds(given, Path(name)), end="\n\n", flush=True)
        print(parts(given, Path(name)))


if __name__ == "__main__":
    main()
