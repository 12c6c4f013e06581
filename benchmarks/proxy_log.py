"""Rewrites whole chats as a proxy's log, builds both, and compares what they train.

The log has a row for each request, shuffled within each file. As most clients do, it keeps an
answer's reasoning in the response alone.
"""

import argparse
import gzip
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from measure import build, measure, table

Row = dict[str, Any]
PARSE = """
import sys, msgspec
for name in sys.argv[1:]:
    for line in open(name, "rb", buffering=1 << 20):
        msgspec.json.decode(line)
"""


def answers_at(chat: Row) -> list[int]:
    return [at for at, message in enumerate(chat["messages"]) if message["role"] == "assistant"]


def exchange(chat: Row, at: int) -> Row:
    history = [
        {key: value for key, value in message.items() if key != "reasoning_content"}
        for message in chat["messages"][:at]
    ]
    request = {"messages": history, "tools": chat.get("tools")}
    return {"request": request, "response": {"choices": [{"message": chat["messages"][at]}]}}


def write_both(data: Path, scratch: Path) -> None:
    for form in ("chats", "log"):
        (scratch / form).mkdir()
    for file in sorted(data.glob("*.jsonl.gz")):
        with gzip.open(file) as lines:
            chats = list(map(json.loads, lines))
        # A proxy never sees what follows a chat's last answer.
        whole = (
            chat | {"messages": chat["messages"][: answers_at(chat)[-1] + 1]} for chat in chats
        )
        requests = [(chat, at) for chat in chats for at in answers_at(chat)]
        Random(0).shuffle(requests)
        for form, rows in (("chats", whole), ("log", (exchange(*own) for own in requests))):
            with (scratch / form / file.stem).open("w") as written:
                written.writelines(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)


def trained_runs(output: Path) -> Iterator[bytes]:
    for shard in (output / "train").glob("*.arrow"):
        for row in pa.ipc.open_stream(shard).read_all()["labels"]:
            labels = row.values.to_numpy()
            edges = np.flatnonzero(np.diff(labels != -100, prepend=False, append=False))
            yield from (labels[start:stop].tobytes() for start, stop in edges.reshape(-1, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="A folder of chats, as *.jsonl.gz.")
    parser.add_argument("--model", required=True)
    parser.add_argument("--max-length", type=int, default=32768)
    options = parser.parse_args()
    for_build = ["--model", options.model, "--max-length", options.max_length]
    with TemporaryDirectory() as name:
        scratch, lines, runs = Path(name), [], {}
        write_both(options.data, scratch)
        for form in ("chats", "log"):
            output = scratch / f"{form}-out"
            run = measure(build(scratch / form, output, *for_build))
            parsing = measure([sys.executable, "-c", PARSE, *(scratch / form).iterdir()])
            runs[form] = Counter(trained_runs(output))
            size = sum(file.stat().st_size for file in (scratch / form).iterdir())
            answers = run.result["answers"]
            figures = [size // 10**6, run.result["rows_read"], answers["read"], answers["trained"]]
            figures += [round(run.seconds), run.peak_bytes // 10**6]
            cpu = f"{run.cpu_seconds:.1f}", f"{parsing.cpu_seconds:.1f}"
            lines.append([form, *(f"{figure:,}" for figure in figures), *cpu])
    header = ["", "MB", "Rows", "Answers", "Trained", "Seconds", "Peak MB"]
    print(table([*header, "CPU seconds", "Those of parsing alone"], lines))
    for form, other in (("chats", "log"), ("log", "chats")):
        missing, extra = runs[form].keys() - runs[other].keys(), runs[form] - runs[other]
        print(f"Trained only from the {form}: {len(missing)}. More often: {extra.total()}.")


if __name__ == "__main__":
    main()
