"""Applies the user's own functions to a block's rows, before their shape is detected."""

import pickle
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from msgspec import Struct

from tokenmill._base.errors import RowError, TokenmillError, UsageError
from tokenmill._config.reading import Reading
from tokenmill._input.formats.blocks import Rows
from tokenmill._input.own_code import Code, Function, code_of, described
from tokenmill._input.shapes.columns import as_row
from tokenmill._input.shapes.conversion import FILTERED, Records, apply_where
from tokenmill._input.shapes.known.api import flattened, has_response

_MAPPED_TO_NOTHING = RowError("--map returned no row for it", reason="filtered")
# A log's reader says in these how its chat was logged, which holds for any rewritten chat too.
_OF_A_LOG = ("log_format", "log_inherits", "log_has_system_prompt", "side_chain")


class StepFailed(TokenmillError):
    """The user's function failed. Only the main process can turn the block's line into a file's."""

    line: int
    file_starts: list[int]


class Steps(Struct, frozen=True):
    where: str | Code | None
    map: Code | None

    def codes(self) -> list[Code]:
        return [step for step in (self.where, self.map) if isinstance(step, Code)]

    def key(self) -> list[str | None]:
        return [step.key if isinstance(step, Code) else step for step in (self.where, self.map)]

    def apply(self, parsed: Rows) -> Rows:
        """Rows that are left out stay among the values, since others may repeat their answers."""
        judged = Records()
        if isinstance(self.where, str):
            apply_where(parsed.values, self.where, judged)
        invalid = dict(judged.invalid)
        rows = replace(parsed.copy(), values=[], lines=[], where_names=judged.where_names)
        keeps = self.where.function() if isinstance(self.where, Code) else None
        change = self.map and self.map.function()
        for at, (line, value) in enumerate(zip(parsed.lines, parsed.values, strict=True)):
            try:
                if at in invalid:
                    raise RowError(invalid[at])
                row = dict(value if type(value) is dict else as_row(value))
            except RowError as error:
                rows.invalid.append((line, error.detail))
                continue
            if is_log := "log_format" in row:
                # The chats of one run share messages, which a function may change in place.
                row, rows.is_from_logs = pickle.loads(pickle.dumps(row)), True
            left_out, option = judged.unwanted.get(at), "where"
            try:
                if keeps and not keeps(row):
                    left_out = FILTERED
                option, made = "map", [row]
                if change and left_out:
                    made = _as_history_has_it(row, change, is_log)
                elif change and not (made := _mapped(row, change, is_log)):
                    left_out, made = _MAPPED_TO_NOTHING, [row]
            except (Exception, SystemExit) as error:
                failure = StepFailed(f"--{option} failed on this row with {described(error)}")
                failure.line, failure.file_starts = line, parsed.file_starts
                raise failure from None
            if left_out:
                rows.filtered[len(rows.values)] = left_out
            rows.values += made
            rows.lines += [line] * len(made)
        return rows


def steps_of(reading: Reading) -> Steps | None:
    """An expression with no function after it is applied as the rows are converted."""
    where = reading.where
    if not (where is None or isinstance(where, str) or callable(where)):
        raise UsageError(f"where cannot be {where!r}", "Give an expression or a function.")
    if reading.map is None and not callable(where):
        return None
    return Steps(
        code_of(where, "--where") if callable(where) else where or None,
        None if reading.map is None else code_of(reading.map, "--map"),
    )


def _mapped(row: dict[Any, Any], change: Function, is_log: bool) -> list[dict[Any, Any]]:
    about = {key: row[key] for key in (*_OF_A_LOG, "log_responses") if key in row} if is_log else {}
    made = change(row)
    if type(made) is dict and not about:
        return [made]
    if made is None:
        return []
    listed = list(made) if isinstance(made, list | tuple | Iterator) else [made]
    for item in listed:
        if not isinstance(item, Mapping):
            kind = type(item).__name__
            raise TypeError(f"it returned a {kind}, and not a dict, a list of dicts or None")
    if len(listed) > 1:
        about.pop("log_responses", None)
    return [{**about, **item} if "messages" in item else dict(item) for item in listed]


def _as_history_has_it(row: dict[Any, Any], change: Function, is_log: bool) -> list[dict[Any, Any]]:
    """Map a request that was left out, so that its response is recognised in later ones."""
    with suppress(Exception):
        if row.get("log_responses") if is_log else has_response(flattened(row)):
            return _mapped(row, change, is_log)[:1] or [row]
    return [row]
