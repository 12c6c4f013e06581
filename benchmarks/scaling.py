"""Builds at two sizes, a build that is killed and resumed, and one on Ray. Prints Markdown."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from corpus import Corpus
from families import family
from measure import Run, measure, table, table_line
from scaling_inputs import write_copies

from support.ray_cluster import ENVIRONMENT, ray_cluster
from tokenmill._base.fingerprint import fingerprint
from tokenmill._input.formats.blocks import BLOCK_BYTES

PARTS = ["small", "cores", "ray", "large", "resume"]
# Each kind's model and options.
KINDS = {
    "bulk": ("llama3", ["--max-length", 4096]),
    "agents": ("qwen3", ["--max-length", 131072, "--history", "keep"]),
}
CLEANING = ["--validation", 0.01, "--dedupe", "--near-dedupe"]
CORES = len(os.sched_getaffinity(0))
STAGES = ("encode", "plan", "write")
HEADER = [
    *("Data", "Run", "GB", "Rows", "Dropped", "Tokens", "Seconds", "Seconds a GB", "Peak MB"),
    *(f"Seconds: {' + '.join(STAGES)}", "The main process's CPU seconds"),
    "Its share of all CPU time",
    "Hash of the shards",
]


class Builds:
    """Builds of one input. Each must give the same bytes as the first."""

    def __init__(
        self, kind: str, corpus: Corpus, gigabytes: float, folder: Path, cleans: bool
    ) -> None:
        self._kind, self._folder = kind, folder
        self._options = ["--pack", "--json", *CLEANING * cleans]
        (folder / "in").mkdir()
        self._size = write_copies(getattr(corpus, kind), gigabytes * 1e9, folder / "in")
        self._checksums: set[bytes] = set()

    def run(self, name: str, *options: Any) -> None:
        # Flush earlier writes now, so that they do not slow this build.
        os.sync()
        run = measure([*self._command(), *options], ENVIRONMENT)
        self._checksums.add(checksums := (self._folder / "out" / "checksums.json").read_bytes())
        shutil.rmtree(self._folder / "out")
        if len(self._checksums) > 1:
            raise SystemExit(f"{self._kind}, {name}: the output differs from the first build's")
        # The other files name the input's folder, which differs between runs of this script.
        files = json.loads(checksums)["files"]
        shards = [files[file] for file in sorted(files) if file.startswith(("train", "valid"))]
        print(
            table_line([self._kind, name, *self._cells(run), fingerprint(shards)[:8]]), flush=True
        )

    def kill_at(self, share: float) -> float:
        """Ends a build with SIGKILL once that share of its blocks is stored. Returns its time."""
        os.sync()
        started = time.perf_counter()
        with subprocess.Popen(list(map(str, self._command())), stdout=subprocess.DEVNULL) as build:
            while (
                len(list(self._folder.glob(".out*/**/*.block"))) * BLOCK_BYTES < share * self._size
            ):
                if build.poll() is not None:
                    raise SystemExit("the build ended before it could be killed")
                time.sleep(1)
            build.kill()
        return time.perf_counter() - started

    def _command(self) -> list[Any]:
        model, options = KINDS[self._kind]
        script, chosen = Path(__file__).with_name("scaling_build.py"), family(model)
        command = [sys.executable, script, "build", self._folder / "in", "-o", self._folder / "out"]
        return [
            *command,
            "--model",
            chosen.folder,
            "--template",
            chosen.template,
            *options,
            *self._options,
        ]

    def _cells(self, run: Run) -> list[str]:
        result, gigabytes = run.result, self._size / 1e9
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in result["dropped"].items())
        return [
            *(f"{gigabytes:.2f}", f"{result['rows_read']:,}", dropped, f"{result['tokens']:,}"),
            *(
                f"{run.seconds:.1f}",
                f"{run.seconds / gigabytes:.1f}",
                f"{run.peak_bytes / 1e6:,.0f}",
            ),
            " + ".join(f"{result[stage]:.1f}" for stage in STAGES),
            " + ".join(f"{result[f'{stage}_cpu']:.1f}" for stage in STAGES),
            # The workers on Ray are not this process's children.
            f"{result['cpu'] / run.cpu_seconds:.1%}" if run.cpu_seconds > 2 * result["cpu"] else "",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="the folder with agents/ and bulk/")
    add("--kinds", nargs="+", choices=KINDS, default=list(KINDS), help="the kinds of data")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="the builds to run")
    add("--small", type=float, default=1, metavar="GB", help="the size for small and ray")
    add("--large", type=float, default=10, metavar="GB", help="it needs five times that on disk")
    add("--clean", action="store_true", help=f"add {' '.join(map(str, CLEANING))}")
    given = parser.parse_args()
    parts = set(given.parts)
    print(table(HEADER, []), flush=True)
    for kind in given.kinds:
        corpus = Corpus(given.data, Path())
        if parts & {"small", "cores", "ray"}:
            with tempfile.TemporaryDirectory() as folder:
                builds = Builds(kind, corpus, given.small, Path(folder), given.clean)
                builds.run("local")
                for power in range((CORES - 1).bit_length() if "cores" in parts else 0):
                    builds.run(f"--workers {2**power}", "--workers", 2**power)
                if "ray" in parts:
                    with ray_cluster(nodes=CORES) as cluster:
                        builds.run("Ray", "--ray", cluster.address)
        if parts & {"large", "resume"}:
            with tempfile.TemporaryDirectory() as folder:
                builds = Builds(kind, corpus, given.large, Path(folder), given.clean)
                if "large" in parts:
                    builds.run("local")
                if "resume" in parts:
                    seconds = builds.kill_at(0.6)
                    builds.run(f"resumed, after a kill at 60% and {seconds:.0f} s")


if __name__ == "__main__":
    main()
