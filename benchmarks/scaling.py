"""Time and memory at ten times the data, and Ray's overhead against a local build."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import scaling_inputs
from measure import Run, measure, table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.ray_cluster import ENVIRONMENT, ray_cluster

INPUTS = {
    "one-file": scaling_inputs.one_file,
    "one-gzip": scaling_inputs.one_gzip,
    "small-files": scaling_inputs.small_files,
    "short-rows": scaling_inputs.short_rows,
    "unique-words": scaling_inputs.unique_words,
}
ON_RAY = ("one-file", "one-gzip")
STAGES = ("encode", "plan", "write")


def build(folder: Path, model: str, *more: Any) -> tuple[Run, bytes]:
    options = ["--model", model, "--pack", "--max-length", 4096, "--validation", 0.01, "--dedupe"]
    script, output = Path(__file__).with_name("scaling_build.py"), folder / "out"
    # Flush earlier writes now, so that they do not slow this build.
    os.sync()
    command = [sys.executable, script, "build", folder / "in", *options, "--json", "-o", output]
    run = measure([*command, *more], ENVIRONMENT)
    checksums = (output / "checksums.json").read_bytes()
    shutil.rmtree(output)
    return run, checksums


def growth_row(name: str, small: Run, large: Run) -> list[str]:
    added = large.result["samples"] - small.result["samples"]
    return [
        name,
        f"{large.result['samples']:,}",
        f"{small.seconds:.1f} → {large.seconds:.1f}",
        f"{large.seconds / small.seconds / 10:.2f}×",
        f"{small.peak_bytes / 1e6:,.0f} → {large.peak_bytes / 1e6:,.0f}",
        f"{(large.peak_bytes - small.peak_bytes) / added:.0f}",
        " + ".join(f"{large.result[stage]:.1f}" for stage in STAGES),
    ]


def ray_row(name: str, folder: Path, model: str, local: Run, expected: bytes) -> list[str]:
    with ray_cluster(nodes=len(os.sched_getaffinity(0))) as cluster:
        on_ray, checksums = build(folder, model, "--ray", cluster.address)
    if checksums != expected:
        raise SystemExit(f"{name}: Ray's output differs from the local one")
    return [
        name,
        f"{local.seconds:.1f}",
        f"{on_ray.seconds:.1f}",
        f"{on_ray.seconds / local.seconds:.2f}×",
        " + ".join(f"{on_ray.result[f'{stage}_cpu']:.2f}" for stage in STAGES),
        f"{on_ray.peak_bytes / 1e6:,.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--inputs", nargs="+", choices=list(INPUTS), default=list(INPUTS))
    parser.add_argument("--no-ray", action="store_true")
    arguments = parser.parse_args()
    growth, overhead = [], []
    for name in arguments.inputs:
        runs = []
        for times in (1, 10):
            with tempfile.TemporaryDirectory() as temporary:
                folder = Path(temporary)
                (folder / "in").mkdir()
                INPUTS[name](arguments.corpus, times, folder / "in")
                run, checksums = build(folder, arguments.model)
                runs.append(run)
                if times == 10 and name in ON_RAY and not arguments.no_ray:
                    overhead.append(ray_row(name, folder, arguments.model, run, checksums))
                    print(overhead[-1], file=sys.stderr)
        growth.append(growth_row(name, *runs))
        print(growth[-1], file=sys.stderr)
    print("At 10×, the corpus is repeated, which flatters the encoder's cache.\n")
    stages = " + ".join(STAGES)
    header = ["Input", "Samples at 10×", "Seconds", "Time per byte", "Peak MB"]
    print(table([*header, "Bytes per added sample", f"Seconds at 10×: {stages}"], growth))
    if overhead:
        header = ["Input at 10×", "Local, seconds", "Ray, seconds", "Ratio"]
        print("\n" + table([*header, f"Driver's CPU seconds: {stages}", "Driver's MB"], overhead))


if __name__ == "__main__":
    main()
