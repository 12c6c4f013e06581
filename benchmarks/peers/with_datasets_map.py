"""The script that people write for themselves: one batched `map` that encodes, labels and packs."""

import json
import sys
from functools import partial
from typing import Any

import datasets
import pyarrow.compute as pc
from serving import Job, serve
from transformers import AutoTokenizer

Sample = tuple[list[int], list[int]]


def prepare(tokenizer: Any, job: Job) -> datasets.Dataset:
    tokenizer.chat_template = job.tagged_template
    data = datasets.load_dataset("json", data_files=job.data, split="train", cache_dir=job.folder)
    encode = _texts if job.is_text else _chats
    return data.map(
        lambda batch: _pack(encode(batch, tokenizer, job.max_length), job.max_length),
        batched=True,
        remove_columns=data.column_names,
        num_proc=job.processes if job.processes > 1 else None,
        # Without this, `map` spends time hashing the tokenizer to name its cache.
        new_fingerprint="packed",
    )


def _texts(batch: Any, tokenizer: Any, limit: int) -> list[Sample]:
    texts = [text + tokenizer.eos_token for text in batch["text"]]
    encoded = tokenizer(texts, return_attention_mask=False)["input_ids"]
    pieces = (ids[start : start + limit] for ids in encoded for start in range(0, len(ids), limit))
    return [(ids, ids) for ids in pieces]


def _chats(batch: Any, tokenizer: Any, limit: int) -> list[Sample]:
    # One call takes one list of tools.
    calls = [(batch["messages"], None)]
    if "tools" in batch:
        pairs = zip(batch["messages"], batch["tools"], strict=True)
        calls = [([chat], json.loads(tools)) for chat, tools in pairs]
    samples = []
    for chats, tools in calls:
        encoded = tokenizer.apply_chat_template(
            chats, tools=tools, return_assistant_tokens_mask=True
        )
        for ids, mask in zip(encoded["input_ids"], encoded["assistant_masks"], strict=True):
            labels = [token if trained else -100 for token, trained in zip(ids, mask, strict=True)]
            if any(mask[:limit]):
                samples.append((ids[:limit], labels[:limit]))
    return samples


def _pack(samples: list[Sample], limit: int) -> dict[str, list[list[int]]]:
    rows: dict[str, list[list[int]]] = {"input_ids": [], "labels": [], "seq_lengths": []}
    for ids, labels in samples:
        if not rows["input_ids"] or len(rows["input_ids"][-1]) + len(ids) > limit:
            for column in rows.values():
                column.append([])
        for column, values in zip(rows.values(), (ids, labels, [len(ids)]), strict=True):
            column[-1] += values
    return rows


def count(made: datasets.Dataset) -> dict[str, int]:
    ids, labels = (pc.list_flatten(made.data[name]).to_numpy() for name in ("input_ids", "labels"))
    return {
        "tokens": len(ids),
        "trained": int((labels != -100).sum()),
        "id_sum": int(ids.sum()),
    }


if __name__ == "__main__":
    serve(partial(prepare, AutoTokenizer.from_pretrained(sys.argv[1])), count)
