"""Writes a list of dicts of tensors as `torch.save` does, so that torch need not be installed.

The file is a zip archive with raw arrays ("storages") and one pickle, which describes each tensor
as a view of a storage. The pickle uses only what `torch.load(weights_only=True)` allows.
"""

import pickle
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import numpy as np
from numpy.typing import NDArray

_ALIGNMENT = 64
# Slots in the pickle's memo: three objects that every tensor uses, then two for each column.
_REBUILD, _HOOKS, _STORAGE_TYPE, _FIRST_COLUMN = range(4)


def write_torch_rows(path: Path, batches: Iterable[Mapping[str, NDArray[np.int64]]]) -> None:
    """A batch has a matrix for each column, and row i of each goes into the same dict."""
    ops = [
        pickle.PROTO + b"\x02",
        pickle.GLOBAL + b"torch._utils\n_rebuild_tensor_v2\n" + _put(_REBUILD),
        pickle.GLOBAL + b"collections\nOrderedDict\n" + _put(_HOOKS),
        pickle.GLOBAL + b"torch\nLongStorage\n" + _put(_STORAGE_TYPE),
        # `weights_only` does not allow POP, so the three above stay on the stack, under the list.
        pickle.EMPTY_LIST,
    ]
    storages = 0
    with path.open("wb") as file, ZipFile(file, "w") as archive:
        for batch in batches:
            ops.append(_rows(batch, storages))
            for matrix in batch.values():
                data = np.ascontiguousarray(matrix, "<i8").reshape(-1).view(np.uint8).data
                archive.writestr(_aligned(f"archive/data/{storages}", file.tell()), data)
                storages += 1
        archive.writestr(ZipInfo("archive/data.pkl"), b"".join([*ops, pickle.STOP]))
        archive.writestr(ZipInfo("archive/byteorder"), "little")
        archive.writestr(ZipInfo("archive/version"), "3\n")


def _rows(batch: Mapping[str, NDArray[np.int64]], first_storage: int) -> bytes:
    """The pickle opcodes that append the batch's dicts to the list on the stack."""
    count, width = next(iter(batch.values())).shape
    defining, reusing = [], []
    for number, name in enumerate(batch):
        name_slot, storage_slot = _FIRST_COLUMN + 2 * number, _FIRST_COLUMN + 2 * number + 1
        key = _text(str(first_storage + number))
        storage = _tuple(
            _text("storage"), _get(_STORAGE_TYPE), key, _text("cpu"), _int(count * width)
        )
        loaded = storage + pickle.BINPERSID + _put(storage_slot)
        defining.append(_text(name) + _put(name_slot) + _get(_REBUILD) + pickle.MARK + loaded)
        reusing.append(_get(name_slot) + _get(_REBUILD) + pickle.MARK + _get(storage_slot))
    shape_and_stride = _int(width) + pickle.TUPLE1 + _int(1) + pickle.TUPLE1
    no_hooks = _get(_HOOKS) + pickle.EMPTY_TUPLE + pickle.REDUCE
    after_offset = shape_and_stride + pickle.NEWFALSE + no_hooks + pickle.TUPLE + pickle.REDUCE
    ops = [pickle.MARK]
    for row in range(count):
        view = _int(row * width) + after_offset
        tensors = view.join(reusing if row else defining) + view
        ops.append(pickle.EMPTY_DICT + pickle.MARK + tensors + pickle.SETITEMS)
    return b"".join([*ops, pickle.APPENDS])


def _aligned(name: str, position: int) -> ZipInfo:
    """A zip member whose data is aligned to 64 bytes, as `torch.load(mmap=True)` needs."""
    entry = ZipInfo(name)
    header_size = 30 + len(name) + 4
    filler = -(position + header_size) % _ALIGNMENT
    entry.extra = b"FB" + struct.pack("<H", filler) + bytes(filler)
    return entry


def _text(text: str) -> bytes:
    return pickle.BINUNICODE + struct.pack("<I", len(text.encode())) + text.encode()


def _int(number: int) -> bytes:
    return pickle.BININT + struct.pack("<i", number)


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _put(slot: int) -> bytes:
    return pickle.BINPUT + bytes([slot])


def _get(slot: int) -> bytes:
    return pickle.BINGET + bytes([slot])
