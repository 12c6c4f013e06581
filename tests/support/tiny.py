"""The example model, which loads at once, and short ways to write chats and read builds."""

import json
from pathlib import Path

import pyarrow as pa

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
TINY_MODEL = EXAMPLES / "model"


def turns(*texts, system=None):
    """User and assistant messages in turn."""
    messages = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    return [{"role": "system", "content": system}, *messages] if system else messages


def chat(*texts, system=None):
    return {"messages": turns(*texts, system=system)}


def write_jsonl(path, rows):
    lines = (row if isinstance(row, str) else json.dumps(row, ensure_ascii=False) for row in rows)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def read_rows(output, split="train"):
    shards = sorted((output / split).glob("*.arrow"))
    return [row for shard in shards for row in pa.ipc.open_stream(shard).read_all().to_pylist()]


def read_origins(output, split="train"):
    shards = sorted((output / "origins").glob(f"{split}-*.arrow"))
    return [row for shard in shards for row in pa.ipc.open_file(shard).read_all().to_pylist()]


def read_dropped(output):
    return [json.loads(line) for line in (output / "dropped.jsonl").read_bytes().splitlines()]


def read_dropped_answers(output):
    listed = output / "dropped_answers.jsonl"
    return list(map(json.loads, listed.read_bytes().splitlines())) if listed.exists() else []


def files_of(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def trained_runs(input_ids, labels):
    """The unbroken runs of trained ids."""
    runs = [[]]
    for token, label in zip(input_ids, labels, strict=True):
        assert label in (token, -100)
        if label != -100:
            runs[-1].append(token)
        elif runs[-1]:
            runs.append([])
    return [run for run in runs if run]
