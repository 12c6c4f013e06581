"""The `renderers` package, whose Qwen3 template is written in Python. It does not pack."""

import json
import sys
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from renderers import Qwen3RendererConfig, create_renderer
from renderers.base import build_training_sample
from serving import Job, serve
from transformers import AutoTokenizer


def prepare(job: Job) -> Path:
    lines = Path(job.data).read_bytes().splitlines()
    output = Path(job.folder, "samples.npz")
    with get_context("fork").Pool(job.processes) as pool:
        ids, masks = zip(*pool.imap(_sample, lines, chunksize=2), strict=True)
    lengths = [len(sample) for sample in ids]
    np.savez(output, ids=np.concatenate(ids), trained=np.concatenate(masks), lengths=lengths)
    return output


def _sample(line: bytes) -> tuple[np.ndarray, np.ndarray]:
    row = json.loads(line)
    tools = json.loads(row.get("tools", "[]")) or None
    sample = build_training_sample(renderer, row["messages"], tools=tools)
    return np.array(sample.token_ids, np.uint32), np.array(sample.loss_mask, bool)


def count(output: Path) -> dict[str, int]:
    made = np.load(output)
    ids = made["ids"]
    return {"tokens": len(ids), "trained": int(made["trained"].sum()), "id_sum": int(ids.sum())}


if __name__ == "__main__":
    # The pool's forks inherit it.
    renderer = create_renderer(AutoTokenizer.from_pretrained(sys.argv[1]), Qwen3RendererConfig())
    serve(prepare, count)
