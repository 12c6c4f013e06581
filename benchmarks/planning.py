"""Packing many samples, beside `numpy.argsort` of their lengths."""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from measure import table

from tokenmill._pipeline.plan.pack import pack


def best_of_three(work: Callable[[], object]) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(once() for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=10_000_000)
    samples = parser.parse_args().samples
    random, rows = np.random.default_rng(0), []
    for size in (2048, 8192):
        # Log-normal around 330 tokens, which is about what real chats have.
        lengths = random.lognormal(5.8, 0.8, samples).clip(10, size).astype(np.int32)
        plan = partial(pack, np.arange(samples), lengths, size, random)
        sorting, packing = best_of_three(partial(np.argsort, lengths)), best_of_three(plan)
        fill = lengths.sum(dtype=np.int64) / len(plan()) / size
        rows.append(
            [
                str(size),
                f"{sorting:.2f}",
                f"{packing:.2f}",
                f"{packing / sorting:.1f}×",
                f"{fill:.3%}",
            ]
        )
    print(f"{samples:,} samples\n")
    print(table(["Row length", "argsort, seconds", "Packing, seconds", "Ratio", "Fill"], rows))


if __name__ == "__main__":
    main()
