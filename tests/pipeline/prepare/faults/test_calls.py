import pytest

from support.tiny import turns

ASK, DONE = turns("Tide?", "High.")
TOOLS = [
    {"name": "tide", "parameters": {"type": "object", "required": ["port"]}},
    {"name": "wind"},
]


def call(name="wind", call_id=None, **arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def calling(*calls, **keys):
    return {"role": "assistant", "tool_calls": list(calls), **keys}


def with_ids(*ids):
    return calling(*(call(call_id=call_id) for call_id in ids))


def result(call_id=None, text="ok"):
    return {"role": "tool", "content": text, "tool_call_id": call_id}


def row(*messages, tools=TOOLS):
    return {"messages": [ASK, *messages], "tools": tools}


def test_sound_calls(faults):
    assert faults(row(calling(call("tide", port=""), call()), result(), result(), DONE)) == {}


def test_one_answer_with_both_faults(faults):
    assert faults(row(calling(call("moon"), call("tide", day=1)))) == {
        "undeclared_tool": 'message 2 calls "moon", which is not among its tools',
        "missing_argument": 'message 2 calls "tide" without "port"',
    }


def test_an_untrained_call_may_be_wrong(faults):
    assert (
        faults(row(calling(call("moon"), call("tide"), weight=0), result(), result(), DONE)) == {}
    )
    assert faults(row(calling(call("moon") | {"train": False}, call()))) == {}
    failed = row(calling(call("tide")), result() | {"is_error": True}, DONE)
    assert list(faults(failed)) == ["missing_argument"]
    assert faults(failed, untrained="failed-calls") == {}


def test_a_tool_may_be_declared_in_the_prompt_or_a_template_variable(faults):
    bare = row(calling(call("moon")), tools=None)
    assert faults(bare) == {"undeclared_tool": 'message 2 calls "moon", but the chat has no tools'}
    assert list(faults(bare, system="Plan a honeymoon.")) == ["undeclared_tool"]
    assert faults(bare, system="You may call moon().") == {}
    assert faults(bare | {"system": "可以调用moon工具"}) == {}
    assert faults(row(calling(call("moon"))), template_arg={"builtin_tools": ["moon"]}) == {}


def test_a_log_with_no_tools_gets_one_warning(built):
    log = {"trajectory_format": "mini-swe-agent-1", "messages": [ASK, calling(call())]}
    report, _ = built([log], system="Be brief.")
    assert [warning.code for warning in report.warnings] == ["no_tool_definitions"]


@pytest.mark.parametrize("schema", [[], "port", {"required": True}, {"required": [1, ["a"]]}])
def test_a_malformed_schema_requires_nothing(faults, schema):
    assert faults(row(calling(call()), tools=[{"name": "wind", "parameters": schema}])) == {}


@pytest.mark.parametrize(
    ("messages", "number"),
    [
        ([calling(call()), DONE], 2),
        ([calling(call()), ASK, DONE], 2),
        ([calling(call(), weight=0), ASK, DONE], 2),
        ([calling(call()), ASK, calling(call())], 2),
        ([calling(call(), call()), result(), DONE], 2),
        ([with_ids("a", "b"), result("b", "one\ntwo"), DONE], 2),
        ([with_ids("a"), result("a"), with_ids("a"), ASK, DONE], 4),
        ([with_ids("a", "b"), result("a"), result("b"), with_ids("c", "d"), result("c"), DONE], 5),
    ],
)
def test_a_call_with_no_result(faults, messages, number):
    detail = f'message {number} calls "wind", and no result follows'
    assert faults(row(*messages)) == {"missing_result": detail}


_EXCUSED = {
    "the last message": [calling(call())],
    "nothing is trained after it": [calling(call()), ASK, DONE | {"weight": 0}],
    "calls in two messages": [with_ids("a"), with_ids("b"), result("a"), result("b"), DONE],
    "a late result": [with_ids("a"), ASK, DONE, result("a"), DONE],
    "results as one list": [calling(call(), call()), result(text='["W", "SW"]'), DONE],
    "a result in a user's message": [
        *(calling(call()), *turns("<tool_response>W</tool_response>"), DONE)
    ],
    "one screen for each round": [
        *(with_ids("a", "b"), result("a"), with_ids("c", "d"), result("c"), DONE)
    ],
}


@pytest.mark.parametrize("case", _EXCUSED)
def test_calls_that_lack_no_result(faults, case):
    assert faults(row(*_EXCUSED[case])) == {}
