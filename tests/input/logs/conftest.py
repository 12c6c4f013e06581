import json

import pytest


@pytest.fixture
def read_log(read_saved):
    """Saves a list as JSON Lines, or a dict as JSON, and reads it."""

    def read_log(log, tail="", **settings):
        if isinstance(log, dict):
            return read_saved("run.json", json.dumps(log, indent=2), **settings)
        text = "".join(json.dumps(event) + "\n" for event in log)
        return read_saved("run.jsonl", text + tail, **settings)

    return read_log


@pytest.fixture
def outline():
    """Each chat as short strings: "u:Hi", "a:(thought)Yo[call]", "t:result". "-" is untrained."""

    def one(message):
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part.get("text", "<image>") for part in content)
        thought = f"({message['reasoning_content']})" if message.get("reasoning_content") else ""
        calls = "".join(f"[{call['function']['name']}]" for call in message.get("tool_calls", ()))
        role = "-" if message.get("weight") == 0 else message["role"][0]
        return f"{role}:{thought}{content}{calls}"

    return lambda rows: [" ".join(map(one, row["messages"])) for row in rows.values]
