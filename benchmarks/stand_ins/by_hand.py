"""The three tools that are scripts and not packages, done with `datasets` and `AutoTokenizer`.

Each encodes in batches, on all of `tokenizers`' threads, and encodes each text once.
"""

import random
import re
from bisect import bisect_right, insort
from pathlib import Path
from typing import Any

import datasets
from stand_ins.inputs import ROLE_TOKENS
from transformers import AutoTokenizer

datasets.disable_progress_bars()


def liger(model: str, data: Path, output: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.pad_token = tokenizer.eos_token
    lines = datasets.Dataset.from_text(str(data), cache_dir=f"{output}-cache")
    lines.map(
        lambda rows: tokenizer(rows["text"], padding="max_length", truncation=True, max_length=128),
        batched=True,
        remove_columns="text",
    ).save_to_disk(output)


def telechat(model: str, data: Path, output: Path, width: int, count: int, files: int) -> None:
    import torch

    tokenizer = AutoTokenizer.from_pretrained(model)
    user, bot, end = tokenizer.convert_tokens_to_ids(list(ROLE_TOKENS.values()))

    def encode(rows: Any) -> dict[str, Any]:
        pairs = zip(rows["input"], rows["output"], strict=True)
        chats = [[*re.split("<_user>|<_bot>", asked)[1:], answer] for asked, answer in pairs]
        texts = [text for chat in chats for text in chat]
        encoded = iter(tokenizer(texts, add_special_tokens=False)["input_ids"])
        samples: list[list[int]] = [[] for _ in chats]
        for sample, chat in zip(samples, chats, strict=True):
            for _ in chat[::2]:
                sample.extend([user, *next(encoded), bot, *next(encoded), end])
        return {"ids": [sample for sample in samples if len(sample) < width - 10]}

    chats = datasets.Dataset.from_json(str(data), cache_dir=f"{output}-cache")
    samples = chats.map(encode, batched=True, remove_columns=chats.column_names).to_dict()["ids"]
    rows: list[dict[str, Any]] = []
    while len(rows) < count:
        random.Random(len(rows)).shuffle(samples)
        for row in _best_fit(samples, width)[: count - len(rows)]:
            ids = torch.tensor([end] * (width - len(row)) + row)
            mask = (torch.arange(width) >= width - len(row)).long()
            labels = ids.masked_fill(mask == 0, -100)
            rows.append({"input_ids": ids, "attention_mask": mask, "labels": labels})
    output.mkdir()
    for number in range(files):
        torch.save(rows[number::files], output / f"train_data_{number}.pt")


def _best_fit(samples: list[list[int]], width: int) -> list[list[int]]:
    rows: list[list[int]] = []
    for sample in samples:
        at = bisect_right(rows, width - len(sample), key=len)
        insort(rows, (rows.pop(at - 1) if at else []) + sample, key=len)
    return rows


def raft(tokenizer: Any, data: Path, output: Path, system_prompt: str, user_prompt: str) -> Any:
    """Row by row, as the original is. Only the answer is encoded twice, to count its tokens."""

    def encode(row: Any) -> dict[str, Any]:
        *documents, question = row["instruction"].split("\n")
        asked = user_prompt.format(question=question, context=documents)
        turns = {"system": system_prompt, "user": asked, "assistant": row["cot_answer"]}
        dialog = [{"role": role, "content": text} for role, text in turns.items()]
        ids = tokenizer.apply_chat_template(dialog)["input_ids"]
        trained = len(tokenizer.encode(row["cot_answer"].strip(), add_special_tokens=False)) + 1
        labels = [-100] * (len(ids) - trained) + ids[-trained:]
        return {"input_ids": ids, "labels": labels, "attention_mask": [1] * len(ids)}

    rows = datasets.Dataset.from_json(str(data), cache_dir=f"{output}-cache")
    return rows.train_test_split(test_size=1 - 0.8, shuffle=True, seed=42)["train"].map(encode)
