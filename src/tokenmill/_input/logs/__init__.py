"""Agents' own logs, in which one file is one run. A new format is a module and a line here."""

from tokenmill._input.logs import atif, claude_code, codex, mini_swe_agent, openhands, swe_agent
from tokenmill._input.logs.run import LogChat, LogFormat, Run

LOG_FORMATS = {
    module.FORMAT.name: module.FORMAT
    for module in (claude_code, codex, atif, swe_agent, mini_swe_agent, openhands)
}

__all__ = ["LOG_FORMATS", "LogChat", "LogFormat", "Run"]
