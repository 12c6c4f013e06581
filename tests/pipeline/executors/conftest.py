import gzip
import json
import random

import pytest

from support.s3 import s3_server
from support.tiny import chat, write_jsonl


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as filesystem:
        yield filesystem


@pytest.fixture(scope="package")
def corpus(tmp_path_factory):
    """Several blocks each of a file that can be entered anywhere and of one that cannot."""
    folder, words = tmp_path_factory.mktemp("corpus"), random.Random(0)

    def text():
        return " ".join(words.choices(["the", "answer", "question", "is", "42", "why"], k=150))

    rows = [chat(text(), text()) for _ in range(9000)]
    write_jsonl(folder / "a.jsonl", [*rows[:4500], "{broken"])
    lines = "".join(json.dumps(row) + "\n" for row in rows[4500:])
    (folder / "b.jsonl.gz").write_bytes(gzip.compress(lines.encode(), 1))
    (folder / "c.csv").write_text("prompt,completion\nwhy,because\n")
    return folder
