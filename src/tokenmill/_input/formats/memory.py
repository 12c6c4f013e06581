"""Rows that a Python caller passes in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._config.reading import Reading
from tokenmill._input.files.file import File
from tokenmill._input.formats import blocks
from tokenmill._input.formats.blocks import Block, Rows

NAME = "<rows>"


@dataclass(slots=True)
class PackedRows(Block):
    """A copy of the rows, so that the caller cannot change them and any worker can load them."""

    # This has each row in MessagePack, or the reason why it could not be packed.
    packed: list[bytes | str]

    def rows(self, limit: int | None) -> Rows:
        rows = Rows(line_count=len(self.packed), may_hold_bytes=True)
        for line, row in enumerate(self.packed, 1):
            if len(rows.values) == limit:
                break
            if isinstance(row, str):
                rows.invalid.append((line, row))
                continue
            try:
                rows.add(line, msgspec.msgpack.decode(row))
            except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
                rows.invalid.append((line, _not_plain(error)))
        return rows


def memory_file(data: Any, reading: Reading) -> File:
    if isinstance(data, Mapping):
        raise UsageError(
            f"the data is a mapping with the keys {', '.join(map(repr, list(data)[:10]))}",
            'Pass a list of rows, or one split, such as dataset["train"].',
        )
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        # pandas cannot convert a column of mixed types to Arrow.
        data = data.to_dict("records")
    if isinstance(data, bytes) or not (isinstance(data, Iterable) or _is_arrow(data)):
        raise UsageError(
            f"data of the type {type(data).__name__} cannot be read",
            "Pass a path, dicts, an Arrow table or a datasets.Dataset.",
        )
    if hasattr(data, "__len__") and len(data) == 0:
        raise TokenmillError(f"{NAME}: there are no rows", "Pass at least one.")
    return File(NAME, reading, text_size=_text_size(data), rows=data)


def cut_memory(data: Any) -> Iterator[Block]:
    if not _is_arrow(data):
        return _cut_rows(data)
    from tokenmill._input.formats import arrow

    return arrow.cut_dataset(data) if _is_dataset(data) else arrow.cut_table(data)


def _is_dataset(data: Any) -> bool:
    # A dataset's transform applies only to rows taken from it as dicts.
    has_format = hasattr(data, "with_format") and hasattr(data, "format")
    return has_format and data.format["type"] != "custom"


def _is_arrow(data: Any) -> bool:
    return _is_dataset(data) or hasattr(data, "__arrow_c_stream__")


def _text_size(data: Any) -> int | None:
    if _is_dataset(data):
        return int(data.data.nbytes * len(data) / data.data.num_rows)
    if isinstance(data, Sequence):
        some = [data[i] for i in range(0, len(data), len(data) // 64 + 1)]
        return sum(len(_pack(row)) for row in some) * len(data) // len(some)
    return getattr(data, "nbytes", None)


def _cut_rows(data: Iterable[object]) -> Iterator[Block]:
    packed: list[bytes | str] = []
    size = 0
    for row in data:
        packed.append(_pack(row))
        size += len(packed[-1])
        if size >= blocks.BLOCK_BYTES:
            yield PackedRows(packed)
            packed, size = [], 0
    if packed:
        yield PackedRows(packed)


def _pack(row: object) -> bytes | str:
    try:
        packed = msgspec.msgpack.encode(row, enc_hook=_plain)
    except UnicodeEncodeError:
        return "the row has a lone surrogate. It is half of a character: remove it."
    except (msgspec.EncodeError, ValueError, TypeError, OverflowError, RecursionError) as error:
        return _not_plain(error)
    return packed if len(packed) <= blocks.MAX_ROW_BYTES else blocks.too_large()


def _not_plain(error: Exception) -> str:
    return f"the row is not plain data ({error}). Use only the types that JSON has."


def _plain(value: Any) -> object:
    for method in ("tolist", "model_dump"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str | int | float):
        return str.__str__(value) if isinstance(value, str) else value.real
    if type(value).__name__ == "NAType":
        return None
    # This is only a placeholder. It makes the row invalid only if its column is used.
    return msgspec.msgpack.Ext(0, b"")


def rows_of_batch(batch: Mapping[str, Sequence[Any]]) -> list[object]:
    columns = {name: _column(batch, name) for name in batch}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _column(batch: Any, name: str) -> Sequence[Any]:
    """Reads the batch's Arrow table if it has one, to leave out the nulls that Arrow added."""
    table = getattr(batch, "pa_table", None)
    if table is not None and name in table.column_names:
        from tokenmill._input.formats.arrow_values import column_values

        # A function that wraps ours may have changed a column that it looked at.
        if name in batch.keys_to_format or batch[name] == table[name].to_pylist():
            return [value for chunk in table[name].chunks for value in column_values(chunk)]
    values: Sequence[Any] = batch[name]
    return values
