"""The steps of Gemini's Interactions API, which are rewritten as items of the Responses API."""

from collections.abc import Mapping
from typing import Any

from tokenmill._input.shapes.apis.builder import base64_image_part, image_part
from tokenmill._input.shapes.values import as_list

_ROLES = {"user_input": "user", "system_input": "system", "model_output": "assistant"}
STEP_TYPES = frozenset([*_ROLES, "thought", "function_result"])


def as_item(step: Mapping[str, Any]) -> Mapping[str, Any]:
    kind = step["type"]
    if kind == "thought":
        return {"type": "reasoning", "summary": step.get("summary")}
    if kind == "function_result":
        result, status = step.get("result"), "failed" if step.get("is_error") else None
        output = list(map(_part, result)) if isinstance(result, list) else result
        item = {"type": "function_call_output", "call_id": step.get("call_id")}
        return {**item, "output": output, "status": status}
    content = step.get("content") or ""
    parts = content if isinstance(content, str) else list(map(_part, as_list(content, "a step")))
    status = "incomplete" if step.get("error") else None
    return {"role": _ROLES[kind], "content": parts, "status": status}


def _part(part: Any) -> Any:
    if not isinstance(part, dict) or part.get("type") != "image":
        return part
    data = part.get("data")
    return base64_image_part(part.get("mime_type"), data) if data else image_part(part.get("uri"))
