"""How many planted secrets a build removes, which real rows it changes, and what that costs.

The cost is the CPU time of the redaction step, as a share of the same build's.
"""

import argparse
import json
import sys
import time
from collections import Counter
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from measure import table

import tokenmill
from tokenmill._pipeline.prepare import rows
from tokenmill._pipeline.prepare.redact import redact

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.planted import FORMATS, PLACES, all_text, make_secret, remains


def plant_and_build(model: str, times: int) -> None:
    draw, left = Random(2), Counter[str]()
    for place, plant in PLACES.items():
        planted = [(kind, *make_secret(kind, draw)) for kind in FORMATS for _ in range(times)]
        data, written = [plant(text) for _, text, _ in planted], {}
        for mode in ("none", "auto"):
            with TemporaryDirectory() as scratch:
                output = Path(scratch, "out")
                settings = {"redact": mode, "format": "jsonl", "keep_column": "note"}
                tokenmill.build(data, model=model, output=output, **settings)
                written[mode] = all_text(output)
        for kind, _, secret in planted:
            if remains(secret, written["auto"]):
                left[kind] += 1
        # Escapes may break up a short secret, but nearly all must show when nothing is redacted.
        if sum(remains(secret, written["none"]) for *_, secret in planted) < 0.99 * len(planted):
            raise SystemExit(f"The secrets in {place} do not reach the output.")
    total = len(FORMATS) * len(PLACES) * times
    print(f"{total:,} secrets of {len(FORMATS)} kinds, in {len(PLACES)} places: ", end="")
    print(f"{1 - left.total() / total:.2%} are gone. Left: {dict(left)}\n")


def timed_build(data: Path, model: str, mode: str) -> tuple[int, list[Any], float, float]:
    """Return the rows read, the redactions, and the CPU seconds of redacting and of the build."""
    spent = []

    def timed(*arguments: Any) -> Any:
        started = time.thread_time()
        result = redact(*arguments)
        spent.append(time.thread_time() - started)
        return result

    with TemporaryDirectory() as scratch, patch.object(rows, "redact", timed):
        started, output = time.process_time(), Path(scratch, "out")
        # One worker keeps all the work in this process.
        report = tokenmill.build(data, model=model, output=output, workers=1, redact=mode)
        building = time.process_time() - started
        listed = (output / "redactions.jsonl").read_text().splitlines() if report.redacted else []
    if not spent:
        raise SystemExit("The rows were redacted in another process, so that was not timed.")
    return report.rows_read, list(map(json.loads, listed)), sum(spent), building


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="*", help="Each file or folder is one build.")
    parser.add_argument("--model", required=True)
    parser.add_argument("--redact", default="auto")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--times", type=int, default=5, help="How often each kind is in each place."
    )
    options = parser.parse_args()
    if options.times:
        plant_and_build(options.model, options.times)
    lines = []
    for data in options.data:
        runs = [timed_build(data, options.model, options.redact) for _ in range(options.runs)]
        read, listed, *_ = runs[0]
        changed = len({(entry["file"], entry["line"]) for entry in listed})
        seconds = (f"{median(run[at] for run in runs):.2f}" for at in (2, 3))
        share = f"{median(part / whole for *_, part, whole in runs):.1%}"
        lines.append(
            [data.name, f"{changed:,} of {read:,} ({changed / read:.3%})", *seconds, share]
        )
    print(table(["", "Rows changed", "Redaction, CPU seconds", "Build", "Share"], lines))


if __name__ == "__main__":
    main()
