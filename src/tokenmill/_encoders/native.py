"""Native encoders, behind one small interface. A new one is a function, listed in `candidates`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from threading import Lock

import numpy as np

from tokenmill._encoders.definition import Definition
from tokenmill._model import Model
from tokenmill._tokens import Ids, Numbers, offsets_of

# Texts to their ids, end to end, and the offsets between them. It uses only the calling thread.
Encode = Callable[[list[str]], tuple[Ids, Numbers]]
Load = Callable[[bytes], Encode]

_GIGATOKEN_BYTES_PER_LOAD = 256 << 20


@contextmanager
def _environment(**settings: str) -> Iterator[None]:
    """A library reads its thread count once, on first use. The caller's own stays as it was."""
    added = settings.keys() - os.environ.keys()
    os.environ.update({name: settings[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def _fastokens(tokenizer_json: bytes) -> Encode:
    import fastokens

    # Its own pool gains little, since a batch is split only within each text. Our threads each
    # call it instead, and it releases the GIL.
    with _environment(FASTOKENS_BPE_THREADS="1"):
        tokenizer = fastokens.Tokenizer.from_json_str(tokenizer_json.decode())
        tokenizer.encode_batch_flat(["start " * 20_000] * 2)

    def encode(texts: list[str]) -> tuple[Ids, Numbers]:
        ids, offsets = tokenizer.encode_batch_flat(texts)
        return np.frombuffer(ids, "<u4"), np.frombuffer(offsets, "<i8")

    return encode


def _gigatoken(tokenizer_json: bytes) -> Encode:
    import gigatoken

    tokenizer = gigatoken.Tokenizer.from_json(tokenizer_json).backend
    encoded = 0
    one_at_a_time = Lock()

    def encode(texts: list[str]) -> tuple[Ids, Numbers]:
        nonlocal tokenizer, encoded
        with one_at_a_time:
            # Its cache of words has no bound, so it is loaded afresh now and then.
            if encoded > _GIGATOKEN_BYTES_PER_LOAD:
                tokenizer, encoded = gigatoken.Tokenizer.from_json(tokenizer_json).backend, 0
            encoded += sum(map(len, texts))
            # Its batch call is no faster, and imports a library that takes half a second.
            parts = [np.empty(0, np.uint32), *map(tokenizer.encode, texts)]
        return np.concatenate(parts), offsets_of(list(map(len, parts[1:])))

    return encode


def candidates(definition: Definition) -> dict[str, Load]:
    """The installed encoders that might take this tokenizer, fastest first."""
    if not definition.is_bpe:
        return {}
    order = {"fastokens": _fastokens, "gigatoken": _gigatoken}
    names = list(order) if definition.is_byte_level else reversed(order)
    return {name: order[name] for name in names if find_spec(name)}


def shares_well_among_threads(model: Model) -> bool:
    """Whether the first choice of encoder lets several threads encode at once."""
    return next(iter(candidates(Definition(model.tokenizer_json))), None) == "fastokens"
