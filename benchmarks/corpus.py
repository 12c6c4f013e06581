"""The kinds of data that are benchmarked, made from a folder of public data. No row is repeated."""

import gzip
import json
import random
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

Row = dict[str, Any]

_HAN, _KANA = re.compile("[\u4e00-\u9fff]"), re.compile("[\u3040-\u30ff]")
_MARKUP = re.compile(r"</?(think|tool_\w+)>")
_SHORT_TURN = 60


@dataclass(frozen=True)
class Input:
    path: Path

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
    return Input(path)


class Corpus:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._scratch = folder, scratch

    def input(self, kind: str, megabytes: float = float("inf")) -> Input:
        """A file of at most this size. A larger one begins with the rows of a smaller."""
        rows = {
            "agents": lambda: self.agents,
            "bulk": lambda: self.bulk,
            "english": self.english,
            "chinese": self._chinese,
            "short": self._short,
        }[kind]
        path = self._scratch / f"{kind}-{megabytes}.jsonl"
        if not path.exists():
            save(rows(), path, megabytes)
        return Input(path)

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
