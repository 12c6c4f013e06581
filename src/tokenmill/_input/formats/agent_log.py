"""An agent's log. The file is one run, so it is one block, with a row for each of its chats."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import msgspec

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._config.reading import Reading, fold
from tokenmill._input.files.file import File
from tokenmill._input.files.streams import Stream
from tokenmill._input.formats import blocks
from tokenmill._input.formats.blocks import Block, Rows
from tokenmill._input.formats.json.rows import add_json, parse_json_lines
from tokenmill._input.logs import LOG_FORMATS, LogChat, LogFormat, Run

_CUT_OFF = Concern(
    "cut_off_log", "the log's last line is cut off. The run was read up to that line.", "file"
)


@dataclass(slots=True)
class AgentLog(Block):
    format_name: str
    # This is None if the file is over the limit for a row.
    data: bytes | None

    def preview(self, limit: int) -> list[object]:
        # Every log's rows have one shape, so the run need not be read twice.
        return [{"log_format": self.format_name, "messages": []}]

    def rows(self, limit: int | None) -> Rows:
        if self.data is None:
            limit_text = f"the log is over the limit of {blocks.MAX_ROW_BYTES >> 20} MB."
            return Rows(invalid=[(1, f"{limit_text} Remove its largest events.")], line_count=1)
        log_format = LOG_FORMATS[self.format_name]
        parsed = _parse(self.data, log_format)
        rows = Rows(
            line_count=max(parsed.line_count, 1),
            passed_over=parsed.passed_over,
            concerns=parsed.concerns,
        )
        # Without one of its events, a chat could teach the wrong thing.
        for line, detail in parsed.invalid[:1]:
            rows.invalid.append((line, f"{detail} The whole run was left out."))
            return rows
        run = Run()
        try:
            for line, event in zip(parsed.lines, parsed.values, strict=True):
                run.line = line
                run.logged.append((line, msgspec.convert(event, dict)))
            log_format.read(run)
        except (msgspec.ValidationError, RecursionError) as error:
            detail = f"this is not as {log_format.title} writes it: {error}. Correct the log."
            rows.invalid.append((run.line, detail))
            return rows
        _add_chats(rows, run, log_format)
        return rows


def log_in_lines(events: list[object], opening: bytes, rest: Stream, file: File) -> AgentLog | None:
    """`events` were parsed from the file's `opening`. If they are a log's, `rest` is read too."""
    if _is_overridden(file.reading):
        return None
    for log_format in LOG_FORMATS.values():
        if log_format.has_lines and any(log_format.fits(e) for e in events if type(e) is dict):
            data = opening + rest.read(max(blocks.MAX_ROW_BYTES + 1 - len(opening), 0))
            return AgentLog(log_format.name, data if len(data) <= blocks.MAX_ROW_BYTES else None)
    return None


def log_in_object(whole: dict[str, Any], data: bytes, file: File) -> AgentLog | None:
    """`whole` is `data`, parsed."""
    if _is_overridden(file.reading):
        return None
    fitting = (each for each in LOG_FORMATS.values() if not each.has_lines and each.fits(whole))
    return next((AgentLog(log_format.name, data) for log_format in fitting), None)


def _is_overridden(reading: Reading) -> bool:
    """Tell whether the user has said how to read the rows."""
    has_schema = fold(reading.schema or "agent_log") != "agent_log"
    return has_schema or any(reading.column.values()) or reading.group_by is not None


def _parse(data: bytes, log_format: LogFormat) -> Rows:
    if not log_format.has_lines:
        add_json(parsed := Rows(), 1, memoryview(data))
        return parsed
    parsed = parse_json_lines(data, None)
    # An agent that is stopped, or still running, leaves its last line unfinished.
    if parsed.invalid and parsed.invalid[-1][0] > max(parsed.lines, default=0):
        line, _ = parsed.invalid.pop()
        parsed.pass_over("cut off")
        parsed.concerns.append((_CUT_OFF, line))
    return parsed


def _add_chats(rows: Rows, run: Run, log_format: LogFormat) -> None:
    rows.events, rows.concerns = run.events, rows.concerns + run.concerns
    fields = {**run.fields, "log_format": log_format.name, "log_inherits": log_format.inherits}
    for chat in run.chats:
        left_out: set[str] = set()
        try:
            messages = chat.openai_messages(left_out)
        except RowError as error:
            rows.invalid.append((chat.line, error.detail))
            continue
        if messages is None:
            rows.events += Counter(unanswered=len(chat.messages))
            continue
        rows.add(chat.line, _row(fields, chat, messages, len(rows.values) + len(rows.invalid) + 1))
        rows.concerns += [(_left_out(kind), chat.line) for kind in sorted(left_out)]
    # A run with no answer still gets a row, so that it is listed among the dropped ones.
    if not rows.values and not rows.invalid:
        rows.add(1, _row(fields, LogChat(1, []), [], 1))


def _row(fields: dict[str, Any], chat: LogChat, messages: list[Any], number: int) -> object:
    own: dict[str, object] = {"chat": number, "side_chain": chat.is_side_chain}
    own["log_responses"] = chat.responses
    return {**fields, **own, "messages": messages, "tools": chat.tools}


def _left_out(kind: str) -> Concern:
    message = f"{kind} was left out. Check that the answers make sense without it."
    return Concern("left_out", message)
