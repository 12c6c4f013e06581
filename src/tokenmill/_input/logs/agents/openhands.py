"""OpenHands' completion log: one call to the model, with the whole chat so far as its request."""

import re

from msgspec import Struct

from tokenmill._input.logs.agents.litellm import Response, plain_message
from tokenmill._input.logs.run import Json, LogChat, LogFormat, Run, ended
from tokenmill._input.shapes.apis import responses


class _Arguments(Struct):
    tools: list[Json] | None = None


class _Log(Struct):
    kwargs: _Arguments
    tools: list[Json] | None = None
    messages: list[Json] | None = None
    # A call to the Responses API has these two instead of `messages`.
    instructions: str | None = None
    input: list[Json] = []
    # This is None if the call failed.
    response: Response | None = None
    # For a model with no tool calling, the tools are described in the prompt and called in plain
    # text. This is then what the model wrote, and `response` is what OpenHands made of it.
    raw_response: Response | None = None


def _fits(log: Json) -> bool:
    has_request = "messages" in log or "input" in log
    has_result = "response" in log or "error" in log
    return has_request and has_result and log.keys() >= {"kwargs", "timestamp", "cost"}


def named_tools(tools: list[Json] | None) -> list[Json] | None:
    """The SDK logs a tool as its own class, with a title and a description but no parameters."""

    def definition(tool: Json) -> Json:
        if "action_type" not in tool:
            return tool
        if isinstance(served := tool.get("mcp_tool"), dict):
            return served
        # The SDK names a tool after its class, as in FileEditorTool and file_editor.
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", str(tool.get("kind")).removesuffix("Tool"))
        return {"name": tool.get("name") or words.lower(), "description": tool.get("description")}

    return list(map(definition, tools)) if tools else None


def _read(run: Run) -> None:
    log = run.whole(_Log, but=("messages", "input", "tools"))
    if (response := log.raw_response or log.response) is None:
        run.count("error")
        return
    run.fields.setdefault("model", response.model)
    tools = None if log.raw_response else named_tools(log.tools or log.kwargs.tools)
    if log.messages is None:
        system = [{"role": "system", "content": log.instructions}] if log.instructions else []
        output = [ended(item, response.status) for item in response.output]
        chat = LogChat(1, [*system, *log.input, *output], responses.messages, tools=tools)
        # Its items nearly always make one answer.
        chat.responses = int(bool(output))
    else:
        output = [ended(choice.message, choice.finish_reason) for choice in response.choices[:1]]
        chat = LogChat(1, list(map(plain_message, [*log.messages, *output])), tools=tools)
        chat.responses = len(output)
    run.chats.append(chat)


FORMAT = LogFormat("openhands", "OpenHands", False, _fits, _read)
