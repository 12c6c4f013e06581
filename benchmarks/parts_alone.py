"""Does only what no build can avoid, on one core, and prints each part's CPU seconds as JSON."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import msgspec
from isal import igzip

LIBRARIES = ("click", "filelock", "jinja2", "numpy", "pyarrow", "yaml")
BATCH_CHARACTERS = 2 << 20
seconds: dict[str, float] = {}


@contextmanager
def timed(part: str) -> Iterator[None]:
    started = time.process_time()
    yield
    seconds[part] = seconds.get(part, 0) + time.process_time() - started


def batches_of(file: Path) -> list[list[str]]:
    batches: list[list[str]] = [[]]
    size = 0
    for text in file.read_bytes().decode().split("\U0010fffd"):
        if size > BATCH_CHARACTERS:
            batches.append([])
            size = 0
        batches[-1].append(text)
        size += len(text)
        # A build's texts are UTF-8 already. This has Python keep that form.
        msgspec.msgpack.encode(text)
    return batches


def main(data: Path, model: Path, texts: Path, output: Path) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for name in LIBRARIES:
        import_module(name)
    seconds["Python and libraries"] = time.process_time()
    with timed("Decompressing and parsing"):
        for file in data.iterdir():
            with igzip.open(file) as lines:
                for line in lines:
                    msgspec.json.decode(line)

    import fastokens

    from tokenmill._base import _native

    batches, definition, counts = batches_of(texts), model / "tokenizer.json", [0, 0]
    with timed("Loading the tokenizer"):
        ours = _native.Encoder(definition.read_bytes())
    for batch in batches:
        with timed("Encoding"):
            counts[0] += len(ours.encode(batch, b"", b"")[0]) // 4
    with timed("Writing ids and labels"), output.open("wb") as file:
        file.writelines([bytes(1 << 21)] * (8 * counts[0] >> 21))
    output.unlink()
    seconds["All those"] = sum(seconds.values())

    with timed("fastokens: loading"):
        theirs = fastokens.Tokenizer.from_file(str(definition))
        theirs.encode("Warm.")
    for batch in batches:
        with timed("fastokens: encoding"):
            ids = theirs.encode_batch_flat(batch)[0]
        counts[1] += memoryview(ids).nbytes // 4
    if counts[0] != counts[1]:
        raise SystemExit(f"the encoders gave {counts[0]:,} and {counts[1]:,} tokens")
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
