"""The same rows in one file and in 5,000, each built as a whole process. Prints Markdown."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from corpus import Corpus, Row, save
from families import family
from measure import measure, table, table_line

FILES = 5000


def compare(rows: list[Row], folder: Path, runs: int) -> list[str]:
    one, many = save(rows, folder / "one.jsonl"), folder / "many"
    many.mkdir()
    for number in range(FILES):
        own = rows[number * len(rows) // FILES : (number + 1) * len(rows) // FILES]
        save(own, many / f"{number:04}.jsonl")
    options = ["--model", family("llama3").folder, "--max-length", 4096, "--pack", "--json"]
    seconds: dict[Path, list[float]] = {one.path: [], many: []}
    shards = set()
    for run in range(runs):
        for data, own_seconds in seconds.items():
            output = folder / f"{data.stem}-{run}"
            command = [sys.executable, "-m", "tokenmill", "build", data, *options, "-o", output]
            own_seconds.append(measure(command).seconds)
            files = json.loads((output / "checksums.json").read_bytes())["files"]
            shards.add(str([sums for name, sums in files.items() if name.startswith("train/")]))
    if len(shards) > 1:
        raise SystemExit("one file and many gave different shards")
    alone, apart = map(statistics.median, seconds.values())
    cells = [f"{len(rows):,}", f"{one.megabytes:.0f}", f"{alone:.2f}", f"{apart:.2f}"]
    return [*cells, f"{apart / alone:.2f}×", f"{(apart - alone) / FILES * 1e3:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with bulk/")
    parser.add_argument("--runs", type=int, default=3, help="the median is shown")
    given = parser.parse_args()
    header = ["Rows", "MB", "One file, seconds", f"{FILES:,} files", "Ratio", "Milliseconds a file"]
    print(table(header, []), flush=True)
    rows = Corpus(given.data, Path()).bulk
    for own in (rows, rows[:FILES]):
        with tempfile.TemporaryDirectory() as folder:
            print(table_line(compare(own, Path(folder), given.runs)), flush=True)


if __name__ == "__main__":
    main()
