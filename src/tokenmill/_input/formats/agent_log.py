"""Blocks of logs, with a row for each of their chats."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import msgspec

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._config.reading import Reading, fold
from tokenmill._input.files.beside_logs import read_beside
from tokenmill._input.files.file import File, damaged
from tokenmill._input.files.streams import Stream
from tokenmill._input.formats import blocks
from tokenmill._input.formats.blocks import Block, LineCounter, Rows
from tokenmill._input.formats.json.rows import add_json, parse_json_lines
from tokenmill._input.formats.lines import Lines, cut_lines
from tokenmill._input.logs import LOG_FORMATS, Json, LogChat, LogFormat, Run, format_of

_CUT_OFF = Concern(
    "cut_off_log", "the log's last line is cut off. The run was read up to that line.", "file"
)
# An object that has one of these and no `type` is a row of data, and not an event.
_ROW_COLUMNS = frozenset(["conversations", "prompt", "instruction", "text", "chosen", "request"])
_ONE_FORMAT = "Keep each log, and any other rows, in a file of their own."


class _Logs(Block):
    def preview(self, limit: int) -> list[object]:
        # Every log's rows have one shape, so the run need not be read twice.
        return [{"log_format": "", "messages": []}]


@dataclass(slots=True)
class AgentLog(_Logs):
    """A whole file that is one run."""

    format_name: str
    # This is None if the file is over the limit for a row.
    parts: list[Block] | None
    beside: dict[str, list[bytes]]

    def rows(self, limit: int | None) -> Rows:
        if self.parts is None:
            limit_text = f"the log is over the limit of {blocks.MAX_ROW_BYTES >> 20} MB."
            remedy = "Split it between runs, or remove its largest events."
            return Rows(invalid=[(1, f"{limit_text} {remedy}")], line_count=1)
        log_format, counter = LOG_FORMATS[self.format_name], LineCounter()
        rows, broken = Rows(), []
        logged: list[tuple[int, Any]] = []
        for parsed in (counter.renumber(part.rows(None)) for part in self.parts):
            logged += zip(parsed.lines, parsed.values, strict=True)
            broken += parsed.invalid
            rows.passed_over += parsed.passed_over
            rows.line_count += parsed.line_count
        rows.line_count = max(rows.line_count, 1)
        # An agent that is stopped, or still running, leaves its last line unfinished.
        if broken and logged and broken[-1][0] > logged[-1][0]:
            rows.pass_over("cut off")
            rows.concerns.append((_CUT_OFF, broken.pop()[0]))
        if log_format.skips_broken_lines:
            rows.pass_over("broken", len(broken))
        elif broken:
            # Without one of its events, a chat could teach the wrong thing.
            rows.invalid.append((broken[0][0], f"{broken[0][1]} The whole run was left out."))
            return rows
        events = []
        for line, event in logged:
            if _is_foreign(event, log_format):
                detail = f"the file is a log of {log_format.title}'s, and this is no event of it."
                rows.invalid.append((line, f"{detail} {_ONE_FORMAT}"))
            else:
                events.append((line, event))
        _add_run(rows, Run(events, self.beside), log_format)
        return rows


@dataclass(slots=True)
class Runs(_Logs):
    """A block in which each row is a whole run. Its chats have that row's line."""

    block: Block

    def loaded(self) -> Block:
        return Runs(self.block.loaded())

    def rows(self, limit: int | None) -> Rows:
        parsed = self.block.rows(limit)
        rows = Rows([], [], parsed.invalid, parsed.line_count, parsed.passed_over)
        for line, value in zip(parsed.lines, parsed.values, strict=True):
            log_format = format_of(value)
            if log_format and isinstance(value, dict):
                _add_run(rows, Run([(line, value)], line=line), log_format, line)
            else:
                rows.invalid.append(
                    (line, f"the file holds logs, and this row is none. {_ONE_FORMAT}")
                )
        return rows


def log_among(values: Iterable[object], file: File) -> tuple[LogFormat, Json] | None:
    """Return the format of the first value that is a log's, with that value."""
    if not _is_overridden(file.reading):
        for value in values:
            if (log_format := format_of(value)) and isinstance(value, dict):
                return log_format, value
    return None


def whole_log(log: tuple[LogFormat, Json], parts: list[Block] | None, file: File) -> AgentLog:
    log_format, first = log
    companions = log_format.companions
    beside = companions(first, partial(read_beside, file)) if companions and parts else {}
    return AgentLog(log_format.name, parts, beside)


def log_in_object(whole: object, data: bytes, file: File) -> AgentLog | None:
    """`whole` is `data`, parsed."""
    log = log_among([whole], file)
    return whole_log(log, [Lines(_parse_object, data)], file) if log else None


def _parse_object(data: bytes, limit: int | None) -> Rows:
    add_json(parsed := Rows(line_count=1), 1, memoryview(data))
    return parsed


def cut_eval(handle: BinaryIO, file: File) -> Iterator[Block]:
    """Inspect's .eval is a zip file with a member for each sample, which becomes a line here."""
    # Inspect compresses with Zstandard, which the standard library reads from Python 3.14.
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    def member(name: str) -> bytes:
        with archive.open(name) as opened:
            return opened.read(blocks.MAX_ROW_BYTES + 1).replace(b"\n", b" ")

    try:
        with zipfile.ZipFile(handle) as archive:
            # A sample that was run again is in the archive twice, and the later one is read.
            names = dict.fromkeys(archive.namelist())
            header = member("header.json" if "header.json" in names else "_journal/start.json")
            about = msgspec.json.decode(header, type=Json)["eval"]
            about = {key: about[key] for key in ("task", "model", "run_id")}
            opening = b'{"version":2,"eval":%b,"samples":[' % msgspec.json.encode(about)
            lines = (opening + member(n) + b"]}\n" for n in names if n.startswith("samples/"))
            for block in cut_lines(Stream(lambda _: next(lines, b"")), parse_json_lines):
                yield Runs(block)
    # Each decompressor has errors of its own, with no common base.
    except Exception as error:
        raise damaged(file.name, "log", error) from None


def _is_overridden(reading: Reading) -> bool:
    """Tell whether the user has said how to read the rows."""
    has_schema = fold(reading.schema or "agent_log") != "agent_log"
    return has_schema or any(reading.column.values()) or reading.group_by is not None


def _is_foreign(event: object, own: LogFormat) -> bool:
    """Tell whether this is a row or another log's event, as when `cat` has joined two files."""
    if not isinstance(event, dict) or own.fits(event):
        return False
    if "type" not in event and ("messages" in event or not _ROW_COLUMNS.isdisjoint(event)):
        return True
    return format_of(event) is not None


def _add_run(rows: Rows, run: Run, log_format: LogFormat, own_line: int | None = None) -> None:
    before = len(rows.values), len(rows.invalid)
    try:
        for line, event in run.logged:
            run.line = line
            if type(event) is not dict:
                msgspec.convert(event, dict)
        log_format.read(run)
    except (msgspec.DecodeError, RecursionError) as error:
        detail = f"this is not as {log_format.title} writes it: {error}. Correct the log."
        rows.invalid.append((own_line or run.line, detail))
        return
    rows.events += run.events
    rows.concerns += [(concern, own_line or line) for concern, line in run.concerns]
    fields = {**run.fields, "log_format": log_format.name, "log_inherits": log_format.inherits}
    fields["log_has_system_prompt"] = log_format.has_system_prompt
    for chat in run.chats:
        line = own_line or chat.line
        try:
            if chat.problem:
                raise RowError(chat.problem)
            messages = chat.openai_messages()
        except RowError as error:
            rows.invalid.append((line, error.detail))
            continue
        if messages is None:
            rows.events += Counter(unanswered=len(chat.messages))
            continue
        number = len(rows.values) + len(rows.invalid) - sum(before) + 1
        rows.add(line, _row(fields, chat, messages, number))
        rows.concerns += [(concern, line) for concern in chat.aside.warnings()]
    # A run with no answer still gets a row, so that it is listed among the dropped ones.
    if (len(rows.values), len(rows.invalid)) == before:
        rows.add(own_line or 1, _row(fields, next(iter(run.chats), LogChat(1, [])), [], 1))


def _row(fields: Json, chat: LogChat, messages: list[Any], number: int) -> object:
    own = {"chat": number, "side_chain": chat.is_side_chain, "log_responses": chat.responses}
    tools = [*(chat.tools or ()), *chat.aside.tools] or None
    return {**fields, **chat.fields, **own, "messages": messages, "tools": tools}
