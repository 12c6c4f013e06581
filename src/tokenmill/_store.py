"""The output folder, which appears whole or not at all, and the work folder beside it."""

import errno
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tokenmill._errors import TokenmillError, UsageError

_OURS = {"dataset_dict.json", "dropped.jsonl", "origins", "recipe.yaml", "report.html"}
_OURS |= {"report.json", "tokenizer", "train", "validation", ".DS_Store", "images", "processor"}


@dataclass(frozen=True, slots=True)
class Folders:
    work: Path
    # Becomes the output, by one rename, if the build succeeds.
    unfinished: Path


@contextmanager
def building(
    output: str, overwrite: bool, work_dir: str | None, inputs: Iterable[Path]
) -> Iterator[Folders]:
    if "://" in output or "://" in (work_dir or ""):
        raise UsageError("the output and work folders must be local", "Build first, then upload.")
    target = Path(output).expanduser().resolve()
    beside = target.parent / f".{target.name}.tokenmill"
    with _disk_errors(output):
        _check_target(output, target, overwrite, inputs)
        with _alone_in(beside, output):
            earlier, unfinished = beside / "earlier", beside / "unfinished"
            _clear(beside, target)
            # The build that held the lock, or the clearing, may have put a folder there.
            _check_target(output, target, overwrite, ())
            try:
                unfinished.mkdir()
                with _work_folder(Path(work_dir).expanduser() if work_dir else beside) as work:
                    yield Folders(work, unfinished)
                _check_target(output, target, overwrite, ())
                if target.exists() and any(target.iterdir()):
                    target.rename(earlier)
                unfinished.replace(target)
            finally:
                _clear(beside, target)


def _check_target(name: str, target: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    if not target.exists():
        return
    if not target.is_dir():
        raise TokenmillError(f"{name} is a file", "Give -o a folder that does not exist yet.")
    if os.path.ismount(target) or target == Path.cwd():
        raise TokenmillError(
            f"{name} cannot be replaced, since it is a mount point or the current folder",
            f"Give -o a folder inside it, such as {Path(name) / 'data'}.",
        )
    entries = {entry.name for entry in target.iterdir()}
    if not entries:
        return
    if not _is_our_output(target) or entries - _OURS:
        foreign = min(entries - _OURS or entries)
        raise TokenmillError(
            f"{name} holds files that tokenmill did not write, such as {foreign}",
            "Give -o a new or empty folder. --overwrite replaces only tokenmill's own output.",
        )
    if not overwrite:
        raise TokenmillError(f"{name} holds an earlier build", "Replace it with --overwrite.")
    for file in inputs:
        if file.resolve().is_relative_to(target):
            raise TokenmillError(f"the input {file} is inside {name}", "Give -o another folder.")


def _is_our_output(folder: Path) -> bool:
    try:
        report = json.loads((folder / "report.json").read_bytes())
        return {"format_version", "rows_read"} <= set(report.keys())
    except (OSError, ValueError, AttributeError):
        return False


@contextmanager
def _alone_in(folder: Path, output: str) -> Iterator[None]:
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise TokenmillError(
            f"another build is writing to {output}", "Wait for it, or give -o another folder."
        ) from None
    try:
        yield
    finally:
        # Removed while it is still held, so that no other build can be holding this file.
        with suppress(OSError):
            (folder / "lock").unlink()
        lock.release()
        with suppress(OSError):
            folder.rmdir()


def _clear(beside: Path, target: Path) -> None:
    """Remove what a build left. If it ended between its two renames, the earlier output returns."""
    earlier = beside / "earlier"
    if earlier.exists() and (beside / "unfinished").exists() and not target.exists():
        earlier.rename(target)
    for entry in beside.iterdir():
        if entry.is_dir():
            shutil.rmtree(entry)


@contextmanager
def _work_folder(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="tokenmill-work-", dir=parent) as folder:
        yield Path(folder).absolute()


@contextmanager
def _disk_errors(output: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some space, or use -o or --work-dir on another disk."
        raise TokenmillError(
            f"{output} cannot be written: {error.strerror or error}"
            + (f" ({error.filename})" if error.filename else ""),
            remedy if is_full else "Check the path and its permissions.",
        ) from error
