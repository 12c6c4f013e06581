"""How often each fault is found in some data, and the checks' share of a build's CPU time.

Both times come from the same builds, so a busy machine changes their ratio little.
"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from measure import table

import tokenmill
from tokenmill._base.concerns import CONTENT_FAULTS
from tokenmill._pipeline.prepare import rows
from tokenmill._pipeline.prepare.answers import Finding
from tokenmill._pipeline.prepare.faults import find_faults


def timed_build(data: Path, model: str) -> tuple[tokenmill.Report, float, float]:
    """Return the report, and the CPU seconds of the checks and of the whole build."""
    checking = []

    def timed(*arguments: Any) -> list[Finding]:
        started = time.thread_time()
        found = find_faults(*arguments)
        checking.append(time.thread_time() - started)
        return found

    with TemporaryDirectory() as scratch, patch.object(rows, "find_faults", timed):
        started = time.process_time()
        # One worker keeps all the work in this process.
        report = tokenmill.build(data, model=model, output=Path(scratch, "out"), workers=1)
        building = time.process_time() - started
    if not checking:
        raise SystemExit("The checks ran in another process, so they were not timed.")
    return report, sum(checking), building


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="Each file or folder is one build.")
    parser.add_argument("--model", required=True)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    codes = [fault.code for fault in CONTENT_FAULTS]
    columns = [["Rows", *codes, "Checks, CPU seconds", "Build, CPU seconds", "Share"]]
    for data in options.data:
        runs = [timed_build(data, options.model) for _ in range(options.runs)]
        reports, checking, building = zip(*runs, strict=True)
        counts = {warning.code: warning.count for warning in reports[0].warnings}
        counts |= reports[0].answers.untrained
        columns.append(
            [
                f"{reports[0].rows_read:,}",
                *(f"{counts.get(code, 0):,}" for code in codes),
                f"{median(checking):.2f}",
                f"{median(building):.2f}",
                f"{median(part / whole for _, part, whole in runs):.1%}",
            ]
        )
    header = ["", *(data.name for data in options.data)]
    print(table(header, [list(line) for line in zip(*columns, strict=True)]))


if __name__ == "__main__":
    main()
