"""Builds that are really killed, or whose disk really fills, lose nothing and resume."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from support.disks import edit_unseen, on_a_small_disk
from support.small_parts import ROWS, SMALL, command
from support.tiny import chat, files_of, read_rows, write_jsonl

HERE = Path(__file__).parent
# Well over the 192 kB that is read to detect the type, before the first block is cut.
PIPED = "".join(json.dumps(row) + "\n" for row in ROWS * 20).encode()


def wait_until(happened, process):
    # Not a measure of speed. It turns a build that waits for ever into a failure.
    deadline = time.monotonic() + 120
    while not happened():
        assert time.monotonic() < deadline
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)


@pytest.mark.parametrize(
    "fault", ["SIGKILL", *(pytest.param(f, marks=pytest.mark.sweep) for f in ("SIGINT", "full"))]
)
def test_a_build_struck_at_any_step_loses_nothing_and_resumes(tmp_path, fault):
    script = [sys.executable, HERE / "at_every_step.py", fault, tmp_path]
    paths = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        on_a_small_disk(tmp_path, "4m", script) if fault == "full" else script,
        env=os.environ | {"PYTHONPATH": paths, "TOKENIZERS_PARALLELISM": "false"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    failed = [step for step in json.loads(done.stdout) if step["failed"]]
    assert len(failed) > 25
    assert {step["reused"] for step in failed} >= {0, 1, 2, 3}


@pytest.mark.parametrize("victim", ["main", "worker", "ctrl-c"])
def test_no_worker_outlives_a_build_and_the_same_command_resumes(tmp_path, victim):
    output = tmp_path / "out"
    build = command("-", "--pack", "--max-length", 64, "--workers", 2, "-o", output, "--overwrite")
    subprocess.run(build, input=PIPED, capture_output=True, check=True)
    unbroken = files_of(output)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(build, **pipes, start_new_session=True) as process:
        process.stdin.write(PIPED[:-5000])
        process.stdin.flush()
        wait_until(lambda: len(list(tmp_path.rglob("*.block"))) >= 5, process)
        family = psutil.Process(process.pid).children(recursive=True)
        workers = [member for member in family if "popen_loky" in " ".join(member.cmdline())]
        assert len(workers) == 2
        if victim == "main":
            process.kill()
        elif victim == "worker":
            workers[0].kill()
        else:
            os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(PIPED[-5000:] if victim == "worker" else None)[1].decode()
    assert process.returncode == {"main": -signal.SIGKILL, "worker": 1, "ctrl-c": 130}[victim]
    assert "Traceback" not in errors
    assert victim != "worker" or "worker process was killed" in errors
    _, left = psutil.wait_procs(family, timeout=10, callback=None)
    assert [member for member in left if member.status() != psutil.STATUS_ZOMBIE] == []
    assert files_of(output) == unbroken

    again = subprocess.run(build, input=PIPED, capture_output=True, check=True)
    assert b", reusing " in again.stdout
    assert files_of(output) == unbroken
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.parametrize("change", ["changed", "appeared"])
def test_input_that_changes_during_a_build_is_noticed(tmp_path, change):
    (tmp_path / "data").mkdir()
    data = write_jsonl(tmp_path / "data" / "b.jsonl", ROWS)
    build = command(data.parent, "-", "--workers", 1, "-o", tmp_path / "out", constants=SMALL)
    last = json.dumps(chat("last", "row")).encode()
    with subprocess.Popen(build, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        blocks = -(-data.stat().st_size // 2000)
        wait_until(lambda: len(list(tmp_path.rglob("*.block"))) == blocks, process)
        if change == "changed":
            edit_unseen(data, b"answer 0", b"answer 9")
        else:
            data = write_jsonl(tmp_path / "data" / "a.jsonl", ROWS[:1])
        errors = process.communicate(last)[1].decode()
    assert process.returncode == 1
    assert f"{data.name}: the file {change} while" in errors
    assert not (tmp_path / "out").exists()

    resumed = subprocess.run(build, input=last, capture_output=True, check=True)
    assert f"reusing {blocks + (change == 'appeared')} of".encode() in resumed.stdout
    rows = read_rows(tmp_path / "out")
    subprocess.run([*build, "--overwrite"], input=last, capture_output=True, check=True)
    assert rows == read_rows(tmp_path / "out")


def test_of_builds_that_race_for_one_folder_each_is_whole_or_refused(tmp_path):
    data, output = write_jsonl(tmp_path / "data.jsonl", ROWS * 5), tmp_path / "out"
    builds = [
        command(data, "--shuffle", "--seed", seed, "-o", output, "--overwrite", constants=SMALL)
        for seed in range(3)
    ]
    racing = [
        subprocess.Popen(b, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) for b in builds
    ]
    errors = [process.communicate()[1] for process in racing]
    for process, error in zip(racing, errors, strict=True):
        assert process.returncode == 0 or b"another build is writing" in error
    raced = files_of(output)
    winner = next(n for n in range(3) if f"\nseed: {n}\n".encode() in raced["recipe.yaml"])
    assert racing[winner].returncode == 0
    subprocess.run(builds[winner], capture_output=True, check=True)
    assert files_of(output) == raced


def test_a_build_that_plainly_will_not_fit_says_so_at_its_first_block(tmp_path):
    data = write_jsonl(tmp_path / "data.jsonl", ROWS * 100)
    (tmp_path / "disk").mkdir()
    build = command(data, "--workers", 1, "-o", tmp_path / "disk" / "out", constants=SMALL)
    then_count = ["sh", "-c", '"$@"; find "$0" -name "*.block" | wc -l', tmp_path / "disk", *build]
    done = subprocess.run(
        on_a_small_disk(tmp_path / "disk", "1m", then_count), capture_output=True, text=True
    )
    assert "error: the build needs at least" in done.stderr
    assert int(done.stdout) == 1
