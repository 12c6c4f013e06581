"""Chooses how a build's blocks are encoded, and by whom."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tokenmill._config.settings import Running
from tokenmill._pipeline.executors import usable_cores, workers_that_fit
from tokenmill._pipeline.sources import SourceFile
from tokenmill._tokenizer.encoding import Encoders, Route

# Under this, `tokenizers` has finished before a native encoder would have loaded.
_WORTH_A_NATIVE_ENCODER = 1_500_000
# A process takes seconds to load its tokenizers, so it needs this much text to earn its keep.
_BYTES_PER_PROCESS = 8 << 20
_BYTES_PER_SLOW_PROCESS = 1 << 20
# Threads share one loading, but parsing holds the GIL, so past this much text processes win.
_MOST_FOR_THREADS = 400 << 20
# With so few cores they would win too little to pay for a tokenizer in each.
_CORES_FOR_THREADS = 2
_MOST_THREADS = 8
# Blocks, while the encoder loads. More would save a little time, but raise the peak of memory.
MOST_DRAFTED_AHEAD = 16
# Standard input is rarely used for a few rows.
_UNKNOWN_SIZE = 16 << 20


class Workers(NamedTuple):
    kind: Literal["threads", "processes", "ray"]
    # On Ray, 0 is as many as the cluster has.
    number: int

    @property
    def has_spare_thread(self) -> bool:
        return self.kind == "threads" and self.number > 1


def text_size(files: Sequence[SourceFile]) -> int:
    sizes = (entry.file.text_size for entry in files)
    return sum(_UNKNOWN_SIZE if size is None else size for size in sizes)


def choose_route(size: int, verify: bool) -> Route:
    return "native" if verify or size >= _WORTH_A_NATIVE_ENCODER else "compiled"


def choose_workers(encoders: Encoders, size: int, running: Running, is_slow: bool) -> Workers:
    asked = running.workers
    if running.ray is not None:
        return Workers("ray", asked or 0)
    cores = asked or usable_cores()
    suits_threads = size <= _MOST_FOR_THREADS or cores <= _CORES_FOR_THREADS
    if not is_slow and suits_threads and encoders.shares_well_among_threads:
        return Workers("threads", min(cores, _MOST_THREADS))
    worth_it = size // (_BYTES_PER_SLOW_PROCESS if is_slow else _BYTES_PER_PROCESS)
    processes = min(cores, worth_it, asked or workers_that_fit())
    return Workers("processes", processes) if processes > 1 else Workers("threads", 1)
