"""Creates the working folders of a build or a check, and cleans them up when it ends."""

import errno
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from tokenmill._base.errors import Interrupted, TokenmillError, UsageError
from tokenmill._config.settings import Running
from tokenmill._output.store.cache_use import using
from tokenmill._output.store.checksums import Checksum, checksum_of, write_checksums
from tokenmill._output.store.contents import MARKERS
from tokenmill._output.store.in_store import OutputInStore
from tokenmill._output.store.on_disk import OutputOnDisk
from tokenmill._output.store.places import PARTIAL, Disk, Place, Remote, place

# A refused build keeps its encoded blocks for the next try only if they are at least this large.
_BYTES_WORTH_KEEPING = 64 << 20


class Folders(Struct, frozen=True):
    """The folders that workers write to."""

    # Encoded blocks. They are kept if the build fails, so that it can resume, or under --cache.
    blocks: Place
    # No other run uses these two. `unfinished` becomes the output.
    scratch: Place
    unfinished: Place


class Workplace(Struct, frozen=True):
    """The workers' folders, and those that only the main process uses."""

    folders: Folders
    # Scratch files that must be on this machine go here.
    local: Path
    # On this machine too: for the reports, the tokenizer and the output's other small files.
    small_files: Path
    # These are the checksums of the files that workers have written to `folders.unfinished`.
    checksums: dict[str, Checksum] = {}


@contextmanager
def building(name: str, running: Running, inputs: Sequence[Path]) -> Iterator[Workplace]:
    """Publishes the output `name` if the `with` block ends without an error.

    `inputs` are the local files that the build reads, which it must not replace.
    """
    target = place(name)
    output = (
        OutputOnDisk(name, target, running.overwrite, inputs)
        if isinstance(target, Disk)
        else OutputInStore(target)
    )
    work = output.beside / "work"
    if running.work_dir:
        work = place(running.work_dir) / f"tokenmill-{xxh3_64_hexdigest(os.fsencode(str(target)))}"
    for folder in filter(None, [running.work_dir, running.cache]):
        if f"{place(folder)}/".startswith(f"{target}/"):
            raise UsageError(f"{folder} is inside the output folder", "Name one outside it.")
    unfinished = f"unfinished-{os.urandom(4).hex()}"
    with disk_errors(name), output.claimed(), _kept_for_resuming(work):
        (work / "scratch").remove()
        with _workplace(work, output.beside / unfinished, running.cache) as workplace:
            yield workplace
            _seal(workplace)
        output.publish(unfinished)


@contextmanager
def checking(running: Running) -> Iterator[Workplace]:
    """A check publishes nothing and never resumes, so it works in a temporary folder."""
    parent = place(running.work_dir or tempfile.gettempdir())
    work = parent / f"tokenmill-check-{os.urandom(8).hex()}"
    with disk_errors("the check's work"), ExitStack() as stack:
        stack.callback(work.remove)
        if isinstance(work, Disk):
            work.path.mkdir(0o700, parents=True)
        yield stack.enter_context(_workplace(work, work / "unfinished", running.cache))


@contextmanager
def _workplace(work: Place, unfinished: Place, cache: str | None) -> Iterator[Workplace]:
    scratch = work / f"scratch/{os.urandom(4).hex()}"
    folders = Folders(place(cache) if cache else work / "blocks", scratch, unfinished)
    with ExitStack() as stack:

        def local(folder: Place) -> Path:
            if isinstance(folder, Disk):
                return folder.path
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tokenmill-")))

        stack.callback(scratch.remove)
        for folder in (folders.blocks, scratch, unfinished):
            folder.make()
        if cache:
            stack.enter_context(using(folders.blocks))
        yield Workplace(folders, local(scratch), local(unfinished))


@contextmanager
def _kept_for_resuming(work: Place) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        is_refusal = isinstance(error, TokenmillError) and not isinstance(error, Interrupted)
        with suppress(OSError):
            if sum(work.sizes().values()) < (_BYTES_WORTH_KEEPING if is_refusal else 1):
                work.remove()
        raise
    work.remove()


def _seal(workplace: Workplace) -> None:
    """Uploads the small files, checks that no file is missing, and writes checksums.json."""
    unfinished, small = workplace.folders.unfinished, Disk(workplace.small_files)
    sums = dict(workplace.checksums)
    sizes = small.sizes()
    for name in sorted(sizes.keys() - sums.keys(), key=lambda name: name in MARKERS):
        if name.endswith(PARTIAL):
            # A task was killed while it wrote this, and was run again.
            (small / name).remove()
            continue
        sums[name] = checksum_of(small / name, sizes[name])
        if isinstance(unfinished, Remote):
            (unfinished / name.rpartition("/")[0]).make()
            (unfinished / name).upload(small.path / name)
    sizes = unfinished.sizes()
    for name, checksum in sums.items():
        if sizes.get(name) != checksum.bytes:
            raise OSError(errno.ENOENT, "a file that was written is gone", str(unfinished / name))
    # The reports hold the output's path. Leaving them out gives equal builds equal checksums.
    write_checksums(unfinished, {n: own for n, own in sums.items() if not n.startswith("report.")})


@contextmanager
def disk_errors(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Check the path and your permissions."
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Free some space and run the same command, which resumes. Or use another disk."
        raise Interrupted(
            f"{what} cannot be written: {error.strerror or error}"
            + (f" ({error.filename})" if error.filename else ""),
            remedy,
        ) from error
