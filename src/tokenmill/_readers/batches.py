"""The batch that `Dataset.map` gives its function, as rows."""

from collections.abc import Mapping, Sequence
from typing import Any


def rows_of_batch(batch: Mapping[str, Sequence[Any]]) -> list[object]:
    columns = {name: _column(batch, name) for name in batch}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _column(batch: Any, name: str) -> Sequence[Any]:
    """From the batch's own table where it has one, to leave out the nulls that Arrow added."""
    table = getattr(batch, "pa_table", None)
    if table is not None and name in table.column_names:
        from tokenmill._readers.arrow_values import column_values

        # A function that wraps ours may have changed a column that it looked at.
        if name in batch.keys_to_format or batch[name] == table[name].to_pylist():
            return [value for chunk in table[name].chunks for value in column_values(chunk)]
    values: Sequence[Any] = batch[name]
    return values
