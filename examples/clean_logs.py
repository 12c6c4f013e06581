"""Two steps for --map, on rows that have OpenAI's `messages`, as the chats of agents' logs do.

tokenmill build sessions/ --model Qwen/Qwen3-8B --map examples/clean_logs.py:clean -o out
"""

import re
from typing import Any

Row = dict[str, Any]

NEW_NAMES = {"Bash": "shell"}
REMINDER = re.compile(r"\s*<system-reminder>.*?</system-reminder>\s*", re.DOTALL)


def rename_tools(row: Row) -> Row:
    """A tool's name stands in its definition, in its calls, and perhaps in their results."""
    messages = row["messages"]
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    results = [message for message in messages if message["role"] == "tool"]
    for item in (*(row.get("tools") or ()), *calls, *results):
        named = item.get("function", item)
        if named.get("name") in NEW_NAMES:
            named["name"] = NEW_NAMES[named["name"]]
    return row


def strip_reminders(row: Row) -> Row:
    """A user's message that held only a reminder goes. A call still needs its result."""
    kept = []
    for message in row["messages"]:
        content = message.get("content")
        if message["role"] != "assistant" and "<system-reminder>" in str(content):
            message["content"] = _without_reminders(content)
            if message["role"] != "tool" and not message["content"]:
                continue
        kept.append(message)
    return row | {"messages": kept}


def _without_reminders(content: str | list[Row]) -> str | list[Row]:
    if isinstance(content, str):
        return "\n\n".join(filter(None, REMINDER.split(content)))
    parts = (p | {"text": _without_reminders(p["text"])} if "text" in p else p for p in content)
    return [part for part in parts if part.get("text") != ""] or ""


def clean(row: Row) -> Row:
    return strip_reminders(rename_tools(row))
