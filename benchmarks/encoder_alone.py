"""Times one native encoder, already loaded, on text that it has not seen.

    python benchmarks/encoder_alone.py NAME TOKENIZER.json TEXTS.pickle

The pickle holds texts to warm it with, the texts to time, and the ids with which those must begin.
It prints the seconds, or null if the encoder refuses the tokenizer or is not exact.
"""

import json
import os
import pickle
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

# Texts to arrays that hold their ids, end to end.
Encode = Callable[[list[str]], list[np.ndarray]]

_BATCHES = 64


def _fastokens(definition: str) -> Encode:
    import fastokens

    # A thread of ours for each core is faster than its own pool.
    os.environ["FASTOKENS_BPE_THREADS"] = "1"
    tokenizer = fastokens.Tokenizer.from_json_str(definition)
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))

    def encode(texts: list[str]) -> list[np.ndarray]:
        size = len(texts) // _BATCHES + 1
        batches = (texts[start : start + size] for start in range(0, len(texts), size))
        return [
            np.frombuffer(ids, "<u4") for ids, _ in pool.map(tokenizer.encode_batch_flat, batches)
        ]

    return encode


def _gigatoken(definition: str) -> Encode:
    import awkward
    import gigatoken

    tokenizer = gigatoken.Tokenizer.from_json(definition.encode())
    return lambda texts: [awkward.flatten(tokenizer.encode_batch(texts, parallel=True)).to_numpy()]


ENCODERS = {"fastokens": _fastokens, "gigatoken": _gigatoken}


def main(name: str, tokenizer: str, texts: str) -> float | None:
    warming, timed, first_ids = pickle.loads(Path(texts).read_bytes())
    try:
        encode = ENCODERS[name](Path(tokenizer).read_text(encoding="utf-8"))
    except ValueError:
        return None
    encode(warming)
    started = time.perf_counter()
    parts = encode(timed)
    seconds = time.perf_counter() - started
    return seconds if np.array_equal(np.concatenate(parts)[: len(first_ids)], first_ids) else None


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
