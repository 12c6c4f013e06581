"""What an audit found."""

from typing import Any

import msgspec
from msgspec import Struct

from tokenmill._base.json_text import indented_json
from tokenmill._base.passage import Passage
from tokenmill._base.report import FORMAT_VERSION, ReportWarning


class Audit(Struct, kw_only=True):
    """Each of `warnings` is one kind of fault, with the number of rows that have it."""

    format_version: int = FORMAT_VERSION
    model: str
    columns: list[str]
    rows_read: int
    # Padding is not counted.
    tokens: int
    trained_tokens: int
    warnings: list[ReportWarning]
    # What had to be assumed, or could not be checked.
    notes: list[str]
    sample: int | None
    # The first sample with each fault, or else the first of all. They are not in the JSON.
    _passages: list[Passage]

    def to_dict(self) -> dict[str, Any]:
        return {k: v for k, v in msgspec.to_builtins(self).items() if k != "_passages"}

    def to_json(self) -> str:
        return indented_json(self.to_dict())

    def __repr__(self) -> str:
        return f"<Audit rows_read={self.rows_read}, warnings={[w.code for w in self.warnings]}>"
