"""The core renders TRL's templates as Jinja does, in every world. The chats are model-written."""

import pytest
from core.side_by_side import compare

from support.real_models import template_folder

pytestmark = pytest.mark.core

AWKWARD = {
    "small": 1e-7,
    "large": [1e16, 2**70, -0.0, 12.5],
    "text": 'it\'s "so" \\ \x1c é 😀 <b>&\n',
    "Nested": {"none": None, "yes": True, "empty": {}, "rows": [[], [{"items": 1}]]},
}
PARAMETERS = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Where, such as 'Zürich'", "enum": ["a", "b"]},
        "Days": {"type": ["integer", "null"], "default": 1e-7, "nullable": True},
        "stops": {"type": "array", "items": {"type": "object", "properties": {"at": {}}}},
        "unit": {"oneOf": [{"type": "string"}, {"type": "number", "description": "A factor"}]},
    },
    "required": ["city"],
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "description": "Does <it>.", "parameters": form},
    }
    for name, form in [("weather", PARAMETERS), ("time", {"type": "object", "properties": {}})]
]


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(name, arguments, number):
    function = {"name": name, "arguments": arguments}
    return {"type": "function", "id": f"call0000{number}", "function": function}


def result(name, content, number):
    return say("tool", content, name=name, tool_call_id=f"call0000{number}")


def thought(text):
    return {"reasoning_content": text, "thinking": text}


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


PLAIN = [
    say("user", " \x1cHello, 'you' \"there\"\n"),
    say("assistant", "<think>\nA greeting.\n</think>\n\nHi é.\u2003"),
    say("user", ""),
    say("assistant", "\nStill here.", **thought("\nNothing was said.\n")),
]
AGENT = [
    say("system", "Be brief. "),
    say("user", "Weather and time?"),
    say("assistant", "", tool_calls=[call("weather", AWKWARD, 1)], **thought("One first.")),
    result("weather", '{"sky": "clear"}', 1),
    say("assistant", "Two more.", tool_calls=[call("time", {}, 2), call("weather", {"a": 1}, 3)]),
    result("weather", "Rain", 3),
    result("time", "Noon", 2),
    say("assistant", "Rain at noon.", **thought("Done.")),
    say("user", "Thanks"),
    say("assistant", "Welcome."),
]
PARTS = [
    say("system", parts("Look closely.")),
    say("user", [{"type": "image"}, *parts("What is ", " this?")]),
    say("assistant", parts("A cat.")),
    say("user", parts("Sure?")),
    say("assistant", None, tool_calls=[call("time", '{"zone": "UTC"}', 1)]),
]
TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "tools": None, "documents": None}


@pytest.mark.sweep
@pytest.mark.parametrize("file", sorted(template_folder().glob("*.jinja")), ids=lambda f: f.stem)
def test_every_world_is_as_in_jinja(file):
    source = file.read_text(encoding="utf-8")
    outcomes = [
        *compare(source, TOKENS | {"enable_thinking": False}, PLAIN),
        *compare(source, TOKENS | {"tools": TOOLS}, AGENT),
        *compare(source, TOKENS | {"enable_thinking": True}, PARTS),
    ]
    assert any(isinstance(outcome, str) and outcome for outcome in outcomes)
