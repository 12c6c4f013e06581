"""A corpus of chats, saved in the form that each tool reads."""

import gzip
import json
from pathlib import Path

# The benchmark's Llama 2 tokenizer has no TeleChat tokens, so three of its own stand in.
ROLE_TOKENS = {"user_token": "<unk>", "bot_token": "<s>", "end_token": "</s>"}
_MARKERS = ["<_user>", "<_bot>", "<_end>", "<_system>", "<|", *ROLE_TOKENS.values()]
_DOCUMENTS_PER_QUESTION = 3


def read_chats(folder: Path) -> list[list[str]]:
    """Each chat's questions and answers in turn. Chats that spell a marker are left out."""
    chats = []
    for path in sorted(folder.glob("*.jsonl*")):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            chats += [[m["content"] for m in json.loads(line)["messages"]] for line in file]
    return [c for c in chats if not any(marker in text for text in c for marker in _MARKERS)]


def save(form: str, chats: list[list[str]], path: Path) -> Path:
    if form == "lines":
        lines = [text for chat in chats for text in chat]
    else:
        rows = {"telechat": _telechat, "raft": _raft, "messages": _messages}[form](chats)
        lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    path = path.with_suffix(".txt" if form == "lines" else ".jsonl")
    path.write_bytes("\n".join([*lines, ""]).encode())
    return path


def _messages(chats: list[list[str]]) -> list[object]:
    roles = ("user", "assistant")
    return [[{"role": roles[n % 2], "content": text} for n, text in enumerate(c)] for c in chats]


def _telechat(chats: list[list[str]]) -> list[object]:
    markers = ("<_user>", "<_bot>")
    return [
        {"input": "".join(markers[n % 2] + text for n, text in enumerate(c[:-1])), "output": c[-1]}
        for c in chats
    ]


def _raft(chats: list[list[str]]) -> list[object]:
    """One chat gives the question and answer, and the next few are its documents."""
    rows: list[object] = []
    for first in range(0, len(chats), _DOCUMENTS_PER_QUESTION + 1):
        asked, *documents = chats[first : first + _DOCUMENTS_PER_QUESTION + 1]
        lines = [*(text for chat in documents for text in chat), " ".join(asked[0].split())]
        rows.append({"instruction": "\n".join(lines), "cot_answer": asked[1]})
    return rows
