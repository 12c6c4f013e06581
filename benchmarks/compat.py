"""Times each module of `tokenmill.compat` beside what it replaces, and prints a Markdown table.

    python benchmarks/compat.py FOLDER_OF_CHATS [--raft-file RAFT.jsonl]

It needs the test extra. It stops if the two sides of a comparison did not make the same data.
"""

import argparse
import json
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from stand_ins.inputs import read_chats, save
from stand_ins.jobs import JOBS, TESTS, command_line

sys.path += [str(TESTS), str(TESTS / "compat")]
from originals import environment

from support.real_models import llama3_tiktoken_file, model_folder

_BY_HAND = "datasets + AutoTokenizer"
# A command is timed on every chat, and its warm run on one chat in this many. A function keeps all
# its ids in memory, so it is timed on one chat in this many, and its warm run on half as many.
_CUT = 8


class Case(NamedTuple):
    job: str
    model: str
    form: str
    against: str
    package: str | None = None
    is_command: bool = False


CASES = [
    Case("liger", "llama2", "lines", _BY_HAND, is_command=True),
    Case("telechat", "llama2", "telechat", _BY_HAND, is_command=True),
    Case("raft", "llama3", "raft", _BY_HAND),
    Case("torchtune", "llama3.tiktoken", "messages", "torchtune 0.6.1", "torchtune"),
    *(
        Case(job, "llama3", "messages", "llamafactory 0.7.1", "llamafactory-0.7.1")
        for job in ("llamafactory", "llamafactory, their template")
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("chats", type=Path, help='A folder of JSON Lines, gzipped or not, with "messages".')
    add("--raft-file", type=Path, help="Also time this RAFT file, as it is.")
    add("--liger-model", help="A folder or Hub id for liger, in place of Llama 2's tokenizer.")
    add("--every", type=int, default=1, metavar="N", help="Use only one chat in N.")
    add("--only", action="append", choices=JOBS, help="Run only this job. Repeatable.")
    add("--cpu", action="store_true", help="CPU time in place of wall time, for a busy machine.")
    args = parser.parse_args()
    chats = read_chats(args.chats)[:: args.every]
    if len(chats) < 20 * _CUT:
        parser.error(f"{args.chats} gives only {len(chats)} chats")

    print("| Module | Tokenizer | Against | Run | MB | Theirs, s | Ours, s | Ratio |")
    print("|---|---|---|---|--:|--:|--:|--:|")
    for case in CASES:
        if args.only and case.job not in args.only:
            continue
        if case.job == "liger" and args.liger_model:
            case = case._replace(model=args.liger_model)
        with tempfile.TemporaryDirectory() as folder:
            first = save(case.form, chats if case.is_command else chats[::_CUT], Path(folder, "a"))
            second = save(
                case.form, chats[1 :: _CUT if case.is_command else 2 * _CUT], Path(folder, "b")
            )
            _compare(case, first, second, args.cpu)
        if case.job == "raft" and args.raft_file:
            _compare(case, args.raft_file.resolve(), args.raft_file.resolve(), args.cpu)


def _compare(case: Case, first: Path, second: Path, cpu: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        theirs, ours = Path(folder, "theirs"), Path(folder, "ours")
        times = [_time(case, side, first, second, cpu) for side in (theirs, ours)]
        for run in ("first", "second"):
            if not _same_work(case.job, theirs / run, ours / run):
                sys.exit(f"{case.job}: the two sides made different data")
    for run, data, their_time, our_time in zip(
        ("whole process", "warm"), (first, second), *times, strict=True
    ):
        cells = [case.job, case.model.removesuffix(".tiktoken"), case.against, run]
        cells += [f"{data.stat().st_size / 1e6:.1f}", f"{their_time:.2f}", f"{our_time:.2f}"]
        print("|", " | ".join(cells), f"| {their_time / our_time:.1f}× |", flush=True)


def _time(case: Case, side: Path, first: Path, second: Path, cpu: bool) -> tuple[float, float]:
    """The seconds for a whole process, and for a warm call."""
    side.mkdir()
    model = _model_path(case.model)
    variables = environment(case.package) if case.package else dict(os.environ)
    is_our_command = case.is_command and side.name == "ours"
    # Our commands are timed as whole processes below, so their first run here only warms them.
    inputs = [second if is_our_command else first, second]
    started = time.time()
    _run(["-m", "stand_ins.jobs", case.job, side.name, model, *inputs, side], variables)
    times = json.loads((side / "times.json").read_text())
    whole = times["whole_cpu"] if cpu else times["ended"] - started
    if is_our_command:
        flags = command_line(case.job, model, first, side / "first")
        clock = _children_cpu if cpu else time.time
        started = clock()
        _run(["-m", f"tokenmill.compat.{case.job}", *flags], variables)
        whole = clock() - started
    return whole, times["warm_cpu" if cpu else "warm"]


def _model_path(name: str) -> str:
    if name == "llama3.tiktoken":
        return str(llama3_tiktoken_file())
    if name in ("llama2", "llama3"):
        return str(model_folder(name))
    return str(Path(name).resolve()) if Path(name).exists() else name


def _run(arguments: list[Any], variables: dict[str, str]) -> None:
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parent, env=variables, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode(errors="replace"))


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _same_work(job: str, theirs: Path, ours: Path) -> bool:
    if job == "liger":
        import datasets

        one, other = (datasets.load_from_disk(path).data.table for path in (theirs, ours))
        return bool(one.equals(other))
    if job == "telechat":
        return _telechat_summary(theirs) == _telechat_summary(ours)
    return bool(pickle.loads(theirs.read_bytes()) == pickle.loads(ours.read_bytes()))


def _telechat_summary(folder: Path) -> object:
    """The rows' shapes and the set of turns, which do not depend on how a side shuffles."""
    import numpy as np
    import torch

    rows = [row for file in folder.iterdir() for row in torch.load(file)]
    turns = set()
    for row in rows:
        ids = row["labels"].numpy()
        ids = ids[ids != -100]
        # The user token, <unk>, is id 0.
        turns |= {hash(turn.tobytes()) for turn in np.split(ids, np.flatnonzero(ids == 0))}
    return [{name: tuple(tensor.shape) for name, tensor in row.items()} for row in rows], turns


if __name__ == "__main__":
    main()
