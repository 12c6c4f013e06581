"""A build, beside one with a --map that changes nothing, and beside an export of the same data."""

import argparse
import sys
import tempfile
from pathlib import Path

from families import family
from measure import in_turns, table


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
            commands = {
                number: [sys.executable, "-m", "tokenmill", *way, data, "--overwrite", "--json"]
                for number, way in enumerate(ways)
            }
            plain, *others = (run.seconds for run in in_turns(commands, given.runs).values())
        rows.append([data.name, f"{plain:.2f}", *(f"{own / plain:.2f}×" for own in others)])
    print(table(["Data", "Build, in seconds", "With --map", "Export"], rows))


if __name__ == "__main__":
    main()
