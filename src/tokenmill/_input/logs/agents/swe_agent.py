"""SWE-agent's .traj file. `history` is the chat, and `trajectory` repeats it step by step."""

from msgspec import Struct, convert

from tokenmill._input.logs.agents.litellm import plain_message
from tokenmill._input.logs.run import Json, LogChat, LogFormat, Run, untrained

# `thought` and `action` are the two halves of an answer's content, as the agent parsed it.
_OWN_KEYS = ("agent", "is_demo", "thought", "action", "message_type", "tags", "tool_call_ids")


class _Item(Struct):
    agent: str | None = None
    is_demo: bool | None = None
    tool_call_ids: list[str] | None = None


class _Attempt(Struct):
    history: list[Json] = []


class _Log(_Attempt):
    # An agent that retries logs every attempt, and copies the one that it chose to the top.
    attempts: list[_Attempt] = []


def _fits(log: Json) -> bool:
    attempts = log.get("attempts")
    first = attempts[0] if isinstance(attempts, list) and attempts else log
    return isinstance(first, dict) and first.keys() >= {"trajectory", "history", "info"}


def _read(run: Run) -> None:
    log = run.whole(_Log, but=("history",))
    for _ in log.attempts[1:] if log.history else ():
        run.count("attempt")
    for attempt in [log] if log.history else log.attempts:
        by_agent: dict[str | None, list[Json]] = {}
        for logged in attempt.history:
            item, message = convert(logged, _Item), plain_message(logged, _OWN_KEYS)
            if item.tool_call_ids and message.get("role") == "tool":
                message["tool_call_id"] = item.tool_call_ids[0]
            agent = item.agent or next(iter(by_agent), None)
            by_agent.setdefault(agent, []).append(untrained(message) if item.is_demo else message)
        for number, messages in enumerate(by_agent.values()):
            run.chats.append(LogChat(len(run.chats) + 1, messages, is_side_chain=number > 0))


FORMAT = LogFormat("swe_agent", "SWE-agent", False, _fits, _read)
