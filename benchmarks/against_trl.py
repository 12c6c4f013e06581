"""tokenmill beside TRL's SFTTrainer preparation, each as a whole process on the same cores.

Both read the same chats, label the answers and pack, with nothing cached. Needs Linux and the
`test` extra. To use fewer cores, run it under `taskset`.
"""

import argparse
import gzip
import os
import statistics
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from measure import Run, measure, table

HERE = Path(__file__).parent


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", nargs="+", type=Path, help="JSON Lines files of messages, or folders of them"
    )
    parser.add_argument("--model", required=True)
    parser.add_argument(
        "--trl-template", required=True, help="the model's template with generation tags"
    )
    parser.add_argument("--max-length", type=int, default=4096)
    parser.add_argument("--runs", type=int, default=5, help="of tokenmill; the median is shown")
    return parser.parse_args()


def tokenmill(files: list[Path], given: argparse.Namespace, *options: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tokenmill", "build", *files, "--model", given.model]
        run = measure(
            [
                *command,
                "--max-length",
                given.max_length,
                "--pack",
                "--json",
                "-o",
                f"{folder}/out",
                *options,
            ]
        )
        shards = (
            pa.ipc.open_stream(shard).read_all() for shard in Path(folder).glob("out/train/*.arrow")
        )
        run.result["id_sum"] = sum(
            pc.sum(pc.list_flatten(shard["input_ids"])).as_py() for shard in shards
        )
        run.result["rows"] = run.result["splits"]["train"]["rows"]
    return run


def check_same_work(ours: dict[str, int], theirs: dict[str, int]) -> str:
    figures = ("samples", "tokens", "trained_tokens", "id_sum")
    differing = {key: (ours[key], theirs[key]) for key in figures if ours[key] != theirs[key]}
    if not differing:
        return "Both made the same trainable samples, tokens, trained tokens and sum of ids."
    # TRL's templates may train the line break after a stop token, or render reasoning differently.
    if any(abs(mine - other) > 0.03 * other for mine, other in differing.values()):
        raise SystemExit(f"the tools did different work (tokenmill, TRL): {differing}")
    return f"The work differs by under 3% (tokenmill, TRL): {differing}"


def main() -> None:
    given = arguments()
    files = [
        f
        for path in given.data
        for f in (sorted(path.glob("*.jsonl*")) if path.is_dir() else [path])
    ]
    size = sum(
        len(gzip.decompress(f.read_bytes())) if f.suffix == ".gz" else f.stat().st_size
        for f in files
    )
    cores = len(os.sched_getaffinity(0))

    runs = {}
    for processes in sorted({1, cores}):
        command = [sys.executable, HERE / "trl_prepare.py", given.model, given.trl_template]
        offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        run = measure([*command, given.max_length, processes, *files], offline)
        seconds = run.seconds - run.result["counting_seconds"]
        runs[f"TRL, dataset_num_proc={processes}"] = Run(seconds, run.peak_bytes, run.result)
    best = min(runs.values(), key=lambda run: run.seconds)
    spreads = []
    # TRL cuts a sample at the limit, which is not our default.
    for name, options in {
        "tokenmill": [],
        "tokenmill --overflow cut": ["--overflow", "cut"],
    }.items():
        repeats = sorted(
            (tokenmill(files, given, *options) for _ in range(given.runs)),
            key=lambda run: run.seconds,
        )
        middle = repeats[len(repeats) // 2]
        runs[name] = Run(middle.seconds, max(run.peak_bytes for run in repeats), middle.result)
        spreads.append(f"{name}: {repeats[0].seconds:.2f} to {repeats[-1].seconds:.2f} s")
    alone = [
        measure([sys.executable, HERE / "encoder_alone.py", given.model, *files]).result
        for _ in range(3)
    ]
    limit = statistics.median(result["seconds"] for result in alone)

    def speeds(seconds: float) -> list[str]:
        return [f"{seconds:.2f}", f"{size / seconds / 1e6:.1f}", f"{best.seconds / seconds:.1f}×"]

    rows = [
        [
            name,
            *speeds(run.seconds),
            f"{run.peak_bytes / 1e6:,.0f}",
            f"{run.result['tokens']:,}",
            f"{run.result['tokens'] / run.result['rows'] / given.max_length:.2%}",
        ]
        for name, run in runs.items()
    ]
    rows.append(
        [
            f"{alone[0]['name']} alone, already loaded",
            *speeds(limit),
            "",
            f"{alone[0]['tokens']:,}",
            "",
        ]
    )
    print(f"{size / 1e6:.0f} MB, {cores} cores, packed to {given.max_length}\n")
    print(table(["Tool", "Seconds", "MB/s", "Against TRL", "Peak MB", "Tokens", "Fill"], rows))
    print(f"\nOf TRL's best time, {best.result['work_seconds']:.1f} s is past its start-up.")
    print(f"Range of {given.runs} runs: {'; '.join(spreads)}.")
    print(check_same_work(runs["tokenmill --overflow cut"].result, best.result["useful"]))


if __name__ == "__main__":
    main()
