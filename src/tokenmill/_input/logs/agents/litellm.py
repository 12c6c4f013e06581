"""Messages as LiteLLM gives them. SWE-agent, mini-swe-agent and OpenHands all log these."""

from msgspec import Struct, convert

from tokenmill._input.logs.run import Json

# These repeat the reasoning, with signatures, or serve only the provider.
_PROVIDER_KEYS = ("thinking_blocks", "reasoning_details", "provider_specific_fields", "reasoning")


class _Thought(Struct):
    thinking: str | None = None
    text: str | None = None
    summary: str | None = None


class _Reasoning(Struct):
    reasoning_content: str | None = None
    reasoning: str | None = None
    thinking_blocks: list[_Thought] | None = None
    reasoning_details: list[_Thought] | None = None


class _Choice(Struct):
    message: Json = {}
    finish_reason: object = None


class Response(Struct):
    """From Chat Completions, which gives `choices`, or from Responses, which gives `output`."""

    model: str | None = None
    choices: list[_Choice] = []
    output: list[Json] = []
    status: object = None


def plain_message(message: Json, without: tuple[str, ...] = ()) -> Json:
    """The message in OpenAI's form, with any reasoning under `reasoning_content`."""
    dropped = (*_PROVIDER_KEYS, "cache_control", *without)
    plain = {key: value for key, value in message.items() if key not in dropped}
    if message.get("role") == "assistant" and (reasoning := reasoning_of(message)):
        plain["reasoning_content"] = reasoning
    return plain


def reasoning_of(message: Json) -> str:
    found = convert(message, _Reasoning)
    thoughts = found.thinking_blocks or found.reasoning_details or []
    joined = "\n\n".join(filter(None, (t.thinking or t.text or t.summary for t in thoughts)))
    return found.reasoning_content or found.reasoning or joined
