"""mini-swe-agent's .traj.json file: the messages as they were sent, each with an `extra` key."""

from msgspec import Struct, convert

from tokenmill._input.logs.agents.litellm import Response, plain_message, reasoning_of
from tokenmill._input.logs.run import Json, LogChat, LogFormat, Run, ended
from tokenmill._input.shapes.apis import responses
from tokenmill._input.shapes.columns import column_value

_OWN_KEYS = ("extra", "timestamp")


class _Log(Struct):
    messages: list[Json]


class _Extra(Struct):
    # This is text where the agent could not save it as JSON.
    response: Response | str | None = None


def _fits(log: Json) -> bool:
    return str(log.get("trajectory_format")).startswith("mini-swe-agent")


def _read(run: Run) -> None:
    messages: list[Json] = []
    for logged in run.whole(_Log, but=("messages",)).messages:
        if logged.get("role") == "exit":
            run.count("exit")
        elif logged.get("object") == "response":
            messages += (ended(i, logged.get("status")) for i in convert(logged, Response).output)
        else:
            stop_reason = column_value(logged, "extra.response.choices.0.finish_reason")
            is_answer = logged.get("role") == "assistant"
            messages.append(ended(_message(logged), stop_reason if is_answer else None))
    has_items = any("role" not in message or "type" in message for message in messages)
    run.chats.append(LogChat(1, messages, responses.messages if has_items else None))


def _message(logged: Json) -> Json:
    message = plain_message(logged, _OWN_KEYS)
    if message.get("role") == "assistant" and not message.get("reasoning_content"):
        # Version 1 keeps the reasoning only in its copy of the response.
        response = convert(logged.get("extra") or {}, _Extra).response
        choices = response.choices if isinstance(response, Response) else []
        if choices and (reasoning := reasoning_of(choices[0].message)):
            message["reasoning_content"] = reasoning
    return message


FORMAT = LogFormat("mini_swe_agent", "mini-swe-agent", False, _fits, _read)
