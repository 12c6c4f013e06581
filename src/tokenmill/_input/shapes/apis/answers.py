"""Finds the answer in an API's response, whichever API it is and however a log has wrapped it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from tokenmill._base.errors import RowError
from tokenmill._input.shapes.apis import responses
from tokenmill._input.shapes.apis.aside import Aside
from tokenmill._input.shapes.values import unpacked

# Batch APIs and proxies keep the response under these keys.
_WRAPPERS = ("body", "outputBodyJson", "message", "response")
# These describe the response, and are no part of what the model wrote.
_RESPONSE_ONLY = ("role", "id", "annotations", "provider_specific_fields")


class Response(NamedTuple):
    # These are in the API's form or in OpenAI's. A request that failed has none.
    messages: list[Any]
    # This is why the model stopped, in the API's word.
    stop: object = None
    has_alternatives: bool = False
    # If a request ends in the start of an answer, Anthropic's and Bedrock's responses are its rest.
    continues_request: bool = False
    # Google's SDK may call functions by itself. This is then the chat that the answer follows.
    history: list[Any] | None = None


def answer_in(response: Any, aside: Aside, depth: int = 0) -> Response | None:
    """Return None if the value is no API's response."""
    if isinstance(response, str) and response.startswith(("{", "[")):
        with suppress(RowError):
            response = unpacked(response, "the response")
    match response:
        case {"choices": [{"message": dict(message)} as first, *others]}:
            said = {k: v for k, v in message.items() if v and k not in _RESPONSE_ONLY}
            whole = {"role": "assistant", "content": message.get("content")} | said
            messages = [whole] if said else []
            return Response(messages, first.get("finish_reason"), bool(others))
        case {"candidates": [dict(first), *others]}:
            content = first.get("content")
            parts = content.get("parts") if isinstance(content, dict) else None
            stop = first.get("finishReason") or first.get("finish_reason")
            if _was_grounded(first):
                aside.miss("the results of a search on Google's server")
            history = response.get("automaticFunctionCallingHistory") or response.get(
                "automatic_function_calling_history"
            )
            messages = [{"role": "model", "parts": parts}] if parts else []
            return Response(messages, stop, bool(others), history=history)
        case {"output": {"message": {"content": content}}}:
            return _continuation(content, response.get("stopReason"))
        case {"role": "assistant", "type": "message", "content": content}:
            return _continuation(content, response.get("stop_reason"))
        case {"role": "assistant" | "model"}:
            return Response([response])
        case {"output": list(items)} | {"steps": list(items), "status": str()}:
            return Response(responses.messages(items, aside), response.get("status"))
        case [dict(first), *_] if _is_item(first):
            return Response(responses.messages(response, aside))
        case Mapping():
            for key in _WRAPPERS if depth < 3 else ():
                if answer := answer_in(response.get(key), aside, depth + 1):
                    return answer
            if _has_failed(response):
                return Response([])
    return None


def _continuation(content: object, stop: object) -> Response:
    messages = [{"role": "assistant", "content": content}] if content else []
    return Response(messages, stop, continues_request=True)


def _was_grounded(candidate: Mapping[str, Any]) -> bool:
    sources = candidate.get("groundingMetadata") or candidate.get("grounding_metadata")
    keys = ("groundingChunks", "grounding_chunks", "webSearchQueries", "web_search_queries")
    return isinstance(sources, dict) and any(map(sources.get, keys))


def _is_item(value: Any) -> bool:
    return value.get("role") == "assistant" or responses.is_own_item(value)


def _has_failed(response: Mapping[str, Any]) -> bool:
    if response.get("type") in ("errored", "canceled", "expired"):
        return True
    return any(response.get(key) for key in ("error", "promptFeedback", "prompt_feedback"))
