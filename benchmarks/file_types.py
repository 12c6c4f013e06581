"""The same chats as JSON Lines, a JSON array and Parquet, each built as a whole process."""

import argparse
import gzip
import json
import statistics
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from measure import measure, table


def save_in_each_type(data: Path, folder: Path) -> dict[str, Path]:
    rows = []
    for path in sorted(data.glob("*.jsonl.gz")):
        with gzip.open(path) as file:
            rows += map(json.loads, file)
    lines, array, parquet = folder / "rows.jsonl", folder / "rows.json", folder / "rows.parquet"
    lines.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    array.write_text(json.dumps(rows, ensure_ascii=False, indent=2), "utf-8")
    pq.write_table(pa.Table.from_pylist(rows), parquet)
    return {"JSON Lines": lines, "JSON array, indented": array, "Parquet, one row group": parquet}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of gzipped JSON Lines")
    parser.add_argument("--model", required=True)
    parser.add_argument("--runs", type=int, default=3, help="the median is shown")
    given = parser.parse_args()
    seconds, outputs = {}, set()
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out")
        options = ["--model", given.model, "--max-length", 4096, "--pack", "--json", "--overwrite"]
        for name, file in save_in_each_type(given.data, Path(folder)).items():
            command = [sys.executable, "-m", "tokenmill", "build", file, *options, "-o", output]
            seconds[name] = statistics.median(measure(command).seconds for _ in range(given.runs))
            outputs.add(hash(tuple(map(Path.read_bytes, sorted(output.glob("train/*"))))))
    if len(outputs) > 1:
        raise SystemExit("the file types gave different outputs")
    rows = [[name, f"{s:.2f}", f"{s / seconds['JSON Lines']:.2f}×"] for name, s in seconds.items()]
    print(table(["File", "Seconds", "Against JSON Lines"], rows))


if __name__ == "__main__":
    main()
