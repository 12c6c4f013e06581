"""One build, as the command runs it. Prints its figures, and each stage's seconds, as JSON."""

import contextlib
import io
import json
import time

from tokenmill import _cli
from tokenmill._api import build

marks: dict[str, tuple[float, float]] = {}


def begin(stage: str, _total: int | None) -> object:
    def mark(name: str) -> None:
        marks[name] = time.perf_counter(), time.process_time()

    mark(stage)
    return lambda _: mark(f"{stage} ended")


def main() -> None:
    build.progress_bars = lambda shown: contextlib.nullcontext(begin)
    printed = io.TextIOWrapper(io.BytesIO())
    with contextlib.redirect_stdout(printed):
        try:
            _cli.main()
        except SystemExit as ending:
            if ending.code:
                raise
    printed.seek(0)
    report = json.load(printed)
    spans = {
        "encode": ("Encoding", "Encoding ended"),
        "plan": ("Encoding ended", "Writing"),
        "write": ("Writing", "Writing ended"),
    }
    result = {key: report[key] for key in ("rows_read", "dropped", "samples", "tokens")}
    for name, (start, end) in spans.items():
        result[name], result[f"{name}_cpu"] = (marks[end][n] - marks[start][n] for n in (0, 1))
    print(json.dumps(result | {"cpu": time.process_time()}))


if __name__ == "__main__":
    main()
