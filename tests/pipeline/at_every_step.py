"""Strikes a build just before its first change to the disk, then its second, and so on.

A script, since it forks for each step and may need a mount of its own. It prints what it saw.
"""

import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

import tokenmill
from support.small_parts import ROWS, shrink
from support.tiny import TINY_MODEL, files_of, write_jsonl

FAULT, FOLDER = sys.argv[1], Path(sys.argv[2])
OUTPUT, FILLER = FOLDER / "out", FOLDER / "filler"
CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "ctypes.dlsym"}
NOT_STRUCK, SURVIVED, REFUSED, STOPPED = range(4)


def build(seed=0):
    settings = {"pack": True, "max_length": 64, "seed": seed, "workers": 1, "overwrite": True}
    return tokenmill.build(FOLDER / "data.jsonl", model=TINY_MODEL, output=OUTPUT, **settings)


def strike():
    if FAULT != "full":
        os.kill(os.getpid(), getattr(signal, FAULT))
        return
    with suppress(OSError), FILLER.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))


def struck_build(step):
    steps = count()

    def watch(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in CHANGES) and next(steps) == step:
            strike()

    sys.addaudithook(watch)
    try:
        build()
    except KeyboardInterrupt:
        return STOPPED
    except tokenmill.TokenmillError as error:
        assert "space" in str(error), error
        return REFUSED
    return SURVIVED if next(steps) > step else NOT_STRUCK


def data_of(files):
    return {name: content for name, content in files.items() if name.startswith("train")}


shrink(pytest.MonkeyPatch())
write_jsonl(FOLDER / "data.jsonl", ROWS[:60])
build()
unbroken = files_of(OUTPUT)
build(seed=1)
earlier = files_of(shutil.copytree(OUTPUT, FOLDER / "earlier"))
assert data_of(earlier) != data_of(unbroken)
seen = []
for step in count():
    shutil.rmtree(OUTPUT)
    shutil.copytree(FOLDER / "earlier", OUTPUT)
    if not (child := os.fork()):
        os._exit(struck_build(step) + 10)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == NOT_STRUCK + 10:
        break
    assert status in (-signal.SIGKILL, SURVIVED + 10, REFUSED + 10, STOPPED + 10), step
    assert files_of(OUTPUT) in (earlier, unbroken), step
    for marker in FOLDER.rglob("dataset_dict.json"):
        if marker.stat().st_size:
            assert data_of(files_of(marker.parent)) in (data_of(earlier), data_of(unbroken)), step
    FILLER.unlink(missing_ok=True)
    finished = len(list(FOLDER.rglob("*.block")))
    assert build()._blocks_reused == finished, step
    assert files_of(OUTPUT) == unbroken, step
    assert not (FOLDER / ".out.tokenmill").exists(), step
    seen.append({"failed": status != SURVIVED + 10, "reused": finished})
print(json.dumps(seen))
