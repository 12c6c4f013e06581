"""Inputs that are ten times apart in size. Each function writes one, with `times` 1 or 10."""

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

from isal import igzip

_FILES_AT_ONE = 500
_SHORT_ROWS_AT_ONE = 1_000_000
_HASH_BYTES_AT_ONE = 100_000_000


def _copies(corpus: Path, times: int) -> Iterator[list[bytes]]:
    """Shuffled, and numbered in their first message so that no copy is a duplicate."""
    files = sorted(corpus.glob("*.jsonl.gz"))
    lines = [
        line for file in files for line in igzip.decompress(file.read_bytes()).splitlines(True)
    ]
    for copy in range(times):
        random.Random(copy).shuffle(lines)
        yield [re.sub(rb'"content": ?"', rb"\g<0>%d. " % copy, line, count=1) for line in lines]


def one_file(corpus: Path, times: int, folder: Path) -> None:
    with (folder / "all.jsonl").open("wb") as file:
        for lines in _copies(corpus, times):
            file.writelines(lines)


def one_gzip(corpus: Path, times: int, folder: Path) -> None:
    with igzip.open(folder / "all.jsonl.gz", "wb") as file:
        for lines in _copies(corpus, times):
            file.write(b"".join(lines))


def small_files(corpus: Path, times: int, folder: Path) -> None:
    for copy, lines in enumerate(_copies(corpus, times)):
        for part in range(_FILES_AT_ONE):
            (folder / f"{copy}-{part:03}.jsonl").write_bytes(b"".join(lines[part::_FILES_AT_ONE]))


def short_rows(_: Path, times: int, folder: Path) -> None:
    numbers = random.Random(0)
    with (folder / "sums.jsonl").open("w") as file:
        for _row in range(times * _SHORT_ROWS_AT_ONE):
            a, b = numbers.randrange(10_000), numbers.randrange(10_000)
            file.write(
                f'{{"messages":[{{"role":"user","content":"What is {a} + {b}?"}},'
                f'{{"role":"assistant","content":"{a + b}"}}]}}\n'
            )


def unique_words(_: Path, times: int, folder: Path) -> None:
    letters = bytes(ord("a") + byte % 26 if byte % 16 else ord(" ") for byte in range(256))
    source = random.Random(0)
    with (folder / "ids.jsonl").open("w") as file:
        for _row in range(times * _HASH_BYTES_AT_ONE // 4000):
            file.write(
                json.dumps({"text": source.randbytes(4000).translate(letters).decode()}) + "\n"
            )
