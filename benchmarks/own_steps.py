"""A build, beside one with a --map that changes nothing, and beside an export of the same data."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from families import family
from measure import measure, table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="files or folders, each timed apart")
    parser.add_argument("--runs", type=int, default=3, help="the median is shown")
    given, qwen, rows = parser.parse_args(), family("qwen3"), []
    for data in given.data:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "steps.py").write_text("def same(row):\n    return row\n")
            build = ["build", "--model", qwen.folder, "-o", f"{folder}/out"]
            ways = [build, [*build, "--map", f"{folder}/steps.py:same"]]
            ways.append(["export", "-o", f"{folder}/out.jsonl"])
            commands = [
                [sys.executable, "-m", "tokenmill", *way, data, "--overwrite", "--json"]
                for way in ways
            ]
            # The three take turns, so that a slow spell of the machine falls on all of them.
            rounds = [[measure(own).seconds for own in commands] for _ in range(given.runs)]
        plain, *others = map(statistics.median, zip(*rounds, strict=True))
        rows.append([data.name, f"{plain:.2f}", *(f"{own / plain:.2f}×" for own in others)])
    print(table(["Data", "Build, in seconds", "With --map", "Export"], rows))


if __name__ == "__main__":
    main()
