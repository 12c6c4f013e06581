"""Logs, as the tools that make them save them. A new format is a module and a name here."""

from tokenmill._input.logs import atif, chatgpt, inspect_ai
from tokenmill._input.logs.agents import (
    claude_code,
    claude_stream,
    codex,
    gemini_cli,
    mini_swe_agent,
    opencode,
    openhands,
    openhands_events,
    pi,
    swe_agent,
)
from tokenmill._input.logs.run import Json, LogChat, LogFormat, Run
from tokenmill._input.logs.traces import langfuse, opentelemetry

LOG_FORMATS = {
    module.FORMAT.name: module.FORMAT
    for module in (
        *(claude_code, claude_stream, codex, gemini_cli, opencode, pi, openhands, openhands_events),
        *(swe_agent, mini_swe_agent, atif, inspect_ai, chatgpt, langfuse, opentelemetry),
    )
}
# Most rows have only these columns, so they are spared the formats' tests.
_USUAL_COLUMNS = frozenset(["id", "messages", "tools", "text", "prompt", "completion"])


def format_of(value: object) -> LogFormat | None:
    if type(value) is not dict or value.keys() <= _USUAL_COLUMNS:
        return None
    return next((each for each in LOG_FORMATS.values() if each.fits(value)), None)


__all__ = ["LOG_FORMATS", "Json", "LogChat", "LogFormat", "Run", "format_of"]
