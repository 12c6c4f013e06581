"""The kinds of data that are benchmarked, made from a folder of public data. No row is repeated."""

import gzip
import json
import random
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import Any

Row = dict[str, Any]

KINDS = {
    "english": "English chat",
    "chinese": "Chinese chat",
    "tools": "Tool calls",
    "short": "Very short rows",
    "text": "Plain text",
}

_HAN, _KANA = re.compile("[\u4e00-\u9fff]"), re.compile("[\u3040-\u30ff]")
_MARKUP = re.compile(r"</?(think|tool_\w+)>")
_SHORT_TURN = 60
_SHORTEST_PROSE = 20


@dataclass(frozen=True)
class Input:
    path: Path
    is_text: bool
    # Agent traces are left whole and unpacked, since any usual limit would cut most of them.
    is_packed: bool = True

    @property
    def megabytes(self) -> float:
        files = self.path.iterdir() if self.path.is_dir() else [self.path]
        return sum(file.stat().st_size for file in files) / 1e6

    def rows(self) -> Iterator[Row]:
        with self.path.open("rb") as file:
            yield from map(json.loads, file)


def save(rows: Iterable[Row], path: Path, megabytes: float = float("inf")) -> Input:
    """The first rows, up to that size, as JSON Lines."""
    with path.open("wb") as file:
        for row in rows:
            file.write(json.dumps(row, ensure_ascii=False, separators=(",", ":")).encode() + b"\n")
            if file.tell() >= megabytes * 1e6:
                break
    return Input(path, "text" in row)


class Corpus:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._scratch = folder, scratch

    def input(self, kind: str, megabytes: float, plain_tools: bool = False) -> Input:
        """A file of at most this size. A larger one begins with the rows of a smaller."""
        rows = {
            "agents": lambda: self.agents,
            "bulk": lambda: self.bulk,
            "english": self.english,
            "chinese": self._chinese,
            "tools": lambda: self._tools(plain_tools),
            "short": self._short,
            "text": lambda: ({"text": _text(row)} for row in self.english()),
        }[kind]
        path = self._scratch / f"{kind}-{plain_tools}-{megabytes}.jsonl"
        if not path.exists():
            save(rows(), path, megabytes)
        return Input(path, is_text=kind == "text", is_packed=kind != "agents")

    @cached_property
    def agents(self) -> list[Row]:
        return self._shuffled("agents")

    @cached_property
    def bulk(self) -> list[Row]:
        return self._shuffled("bulk")

    def _shuffled(self, name: str) -> list[Row]:
        """Shuffled, so that the first rows are a fair sample of all."""
        rows = []
        for path in sorted(self._folder.glob(f"{name}/*.jsonl.gz")):
            with gzip.open(path) as file:
                rows += map(json.loads, file)
        if not rows:
            raise SystemExit(f"{self._folder} has no {name}/*.jsonl.gz")
        random.Random(0).shuffle(rows)
        return rows

    def english(self) -> Iterator[Row]:
        return (row for row in self.bulk if not _HAN.search(_text(row)))

    def _chinese(self) -> Iterator[Row]:
        for row in self.bulk:
            start = _text(row)[:200]
            if len(_HAN.findall(start)) > len(start) / 2 and not _KANA.search(start):
                yield row

    def _short(self) -> Iterator[Row]:
        take = self.prose()
        while (question := take(_SHORT_TURN)) and (answer := take(_SHORT_TURN)):
            turns = {"user": question, "assistant": answer}
            yield {"messages": [{"role": role, "content": text} for role, text in turns.items()]}

    def _tools(self, plain: bool) -> Iterator[Row]:
        """Real tool chats are few, so each is used many times, with its sentences replaced.

        Plain ones have no reasoning and one call in a turn, which is all that Llama 3.1 renders.
        """
        shapes = self._folder / "shapes"
        with (shapes / "messages_typed_parts_reasoning_tools.jsonl").open("rb") as file:
            patterns = [_from_typed_parts(json.loads(line), plain) for line in file]
        others = json.loads((shapes / "sharegpt_tools_en.json").read_bytes())
        patterns += [_from_sharegpt(row) for row in others if row["tools"] != "[]"]
        random.Random(0).shuffle(patterns)
        take = self.prose()
        for pattern in cycle(patterns):
            row = _with_new_prose(pattern, take)
            if not take(1):
                return
            for message in row["messages"]:
                if not isinstance(message["content"], str):
                    message["content"] = _json(message["content"])
            yield row | {"tools": _json(row["tools"])}

    def prose(self) -> Callable[[int], str]:
        """A function that gives unused English text of about a length, until none is left."""
        text = " ".join(t for t in map(_text, self.english()) if not _MARKUP.search(t))
        word_end, position = re.compile(r"\S\s"), 0

        def take(length: int) -> str:
            nonlocal position
            end = word_end.search(text, position + length)
            start, position = position, end.end() if end else len(text)
            return text[start:position].strip()

        return take


def _text(row: Row) -> str:
    return "\n\n".join(message["content"] for message in row["messages"])


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _message(role: str, content: str, calls: list[str]) -> Row:
    message: Row = {"role": role, "content": content}
    if role == "tool" and content.startswith(("{", "[")):
        message["content"] = json.loads(content)
    if calls:
        message["tool_calls"] = [{"type": "function", "function": json.loads(c)} for c in calls]
    return message


def _from_typed_parts(row: Row, plain: bool) -> Row:
    messages = []
    for turn in row["messages"]:
        text, reasoning, calls = (
            [part["value"] for part in turn["content"] if part["type"] == name]
            for name in ("text", "reasoning", "tool_call")
        )
        messages.append(_message(turn["role"], "".join(text), calls[:1] if plain else calls))
        if reasoning and not plain:
            messages[-1]["reasoning_content"] = "".join(reasoning)
    return {"messages": messages, "tools": json.loads(row["tools"])}


def _from_sharegpt(row: Row) -> Row:
    roles = {"human": "user", "gpt": "assistant", "observation": "tool"}
    messages = [
        _message("assistant", "", [turn["value"]])
        if turn["from"] == "function_call"
        else _message(roles[turn["from"]], turn["value"], [])
        for turn in row["conversations"]
    ]
    tools = [{"type": "function", "function": tool} for tool in json.loads(row["tools"])]
    return {"messages": messages, "tools": tools}


def _with_new_prose(value: Any, take: Callable[[int], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_new_prose(item, take) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_new_prose(item, take) for item in value]
    is_prose = isinstance(value, str) and len(value) >= _SHORTEST_PROSE and " " in value
    return take(len(value)) if is_prose else value
