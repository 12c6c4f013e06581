import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenmill._base.chat import MAX_MESSAGES, Chat, Message, ToolCall
from tokenmill._base.errors import TokenmillError

ASK = {"role": "user", "content": "Hi"}
ANSWER = {"role": "assistant", "content": "Hello."}
CHAT = Chat([Message("user", "Hi"), Message("assistant", "Hello.")])
LAMP = {"name": "lamp", "parameters": {"z": None, "a": 1}}
ARGUMENTS = {"id": 2, "level": 2.0, "colour": None}
CALL = {"name": "lamp", "arguments": ARGUMENTS}


def answered(**keys):
    return {"messages": [ASK, {"role": "assistant", **keys}]}


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [ASK, ANSWER], "id": 7, "tools": [], "system": None, "images": []},
        {
            " Messages": [
                {"Role": " User ", "Content": "Hi"},
                {"role": "MODEL", "content": "Hello."},
            ]
        },
        {"messages": json.dumps([ASK, ANSWER]), "tools": "[]", "system": float("nan")},
        {"messages": repr([ASK, ANSWER])},
        {"messages": (json.dumps(ASK), ANSWER)},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "bot", "value": "Hello."}]},
        answered(content="Hello.", tool_calls=None, name=None, weight=1),
        answered(content=[{"type": "text", "text": "Hello."}]),
        [ASK, ANSWER],
    ],
)
def test_every_spelling_of_a_chat_is_the_same_chat(record, row):
    assert record(row) == CHAT


@pytest.mark.parametrize(
    "row",
    [
        answered(tool_calls=[{"type": "function", "function": CALL}]),
        answered(content=None, tool_calls=[{"name": "lamp", "arguments": json.dumps(ARGUMENTS)}]),
        answered(function_call=CALL),
        answered(content=[{"type": "tool_call", "value": json.dumps(CALL)}]),
        answered(content=[{"type": "tool_use", "name": "lamp", "input": ARGUMENTS}]),
        {"conversations": [ASK, {"from": "function_call", "value": json.dumps(CALL)}]},
    ],
)
def test_a_calls_arguments_are_not_altered(record, row):
    answer = record(row).messages[1]
    assert answer == Message("assistant", None, tool_calls=(ToolCall("lamp", ARGUMENTS),))
    assert json.dumps(answer.tool_calls[0].arguments) == '{"id": 2, "level": 2.0, "colour": null}'


@pytest.mark.parametrize(
    "columns",
    [
        {"tools": [{"type": "function", "function": LAMP}]},
        {"tools": json.dumps([LAMP])},
        {"tools": [{"type": "function", **LAMP}]},
        {"functions": [LAMP]},
    ],
)
def test_tool_definitions_are_wrapped_with_their_order_and_nulls(record, columns):
    tools = record({"messages": [ASK, ANSWER], **columns}).tools
    assert json.dumps(tools) == json.dumps([{"type": "function", "function": LAMP}])


def test_a_tools_result_keeps_its_other_keys_and_may_be_json(record):
    result = {"role": "function", "name": "lamp", "tool_call_id": "c1", "content": {"on": "sí"}}
    assert record({"messages": [result]}).messages == [
        Message("tool", '{"on": "sí"}', extra={"name": "lamp", "tool_call_id": "c1"})
    ]


@pytest.mark.parametrize(
    "row",
    [
        answered(content="4", reasoning_content="2+2"),
        answered(content=4, thinking="2+2"),
        answered(content="4", reasoning="2+2", reasoning_content="2+2"),
        answered(content=[{"type": "reasoning", "value": "2+2"}, {"type": "text", "value": "4"}]),
    ],
)
def test_reasoning_is_kept_apart_from_the_answer(record, row):
    assert record(row).messages[1] == Message("assistant", "4", "2+2")


def test_several_text_parts_stay_apart(record):
    assert record(answered(content=["a", {"text": "b"}])).messages[1].content == ("a", "b")


@pytest.mark.parametrize("flag", [{"weight": 0}, {"loss": False}, {"train": "false"}])
def test_a_flag_turns_an_answers_training_off(record, flag):
    assert record(answered(content="x", **flag)).messages[1] == Message(
        "assistant", "x", train=False
    )


def test_template_arguments_come_from_the_row(record):
    row = {"messages": [ASK], "chat_template_kwargs": {"enable_thinking": False}}
    assert record(row).template_args == {"enable_thinking": False}


def test_an_unknown_role_is_named_with_the_option_that_maps_it(record, reason):
    row = {"messages": [ASK, {"role": "Agent", "content": "Hello."}]}
    assert 'message 2 has the role "Agent"' in reason(row)
    assert "--role agent=assistant" in reason(row)
    assert record(row, role={"agent": "assistant"}) == CHAT


def test_a_messages_keys_can_be_named(record):
    row = {"log": [{"who": "user", "said": "Hi"}, {"who": "assistant", "said": "Hello."}]}
    assert record(row, column={"messages": "log", "role": "who", "content": "said"}) == CHAT


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (answered(content="\ud83d"), "lone surrogate, \\ud83d"),
        (answered(content="x", name="\ud83d"), "lone surrogate"),
        (answered(content=None), "message 2 has no content"),
        (answered(content={"a": 1}), "is an object, not text"),
        (answered(content="x", weight=0.5), '"weight" "0.5"'),
        (answered(function_call={"name": "f", "arguments": '{"a": ["b" "c"]}'}), "not valid JSON"),
        (answered(function_call={"name": "f", "arguments": "[1]"}), "not an object"),
        (answered(function_call={"name": "f", "arguments": '{"a": NaN}'}), "nan"),
        (answered(function_call={"name": "f", "arguments": "[" * 99_999}), "nested too deeply"),
        (answered(content="x", meta=json.loads("[" * 99 + "]" * 99)), "over 64 levels"),
        (answered(content=[{"type": "image_url", "image_url": "a.png"}]), "role is assistant"),
        ({"messages": [ASK, ANSWER], "images": ["a.png"]}, "differ in number"),
        ({"messages": [ASK, ANSWER], "kto_tag": "fine"}, "not true or false"),
        ({"messages": [ASK], "label": False}, "does not end in an answer"),
        ({"messages": []}, "no messages"),
        ({"messages": 3}, "a number, not a list"),
        ({"messages": [ASK] * (MAX_MESSAGES + 1)}, "20,001 messages"),
    ],
)
def test_an_invalid_row_says_why(reason, row, cause):
    assert cause in reason(row)


words = st.sampled_from(
    [
        *("role", "content", "type", "text", "user", "assistant", "tool", "from", "value"),
        *("function_call", "tool_calls", "function", "name", "arguments", "weight", "reasoning"),
        *("input", "output", "tools", "system", "history", "label", "\ud800", "[]", "{}", "0"),
    ]
)
anything = st.recursive(
    words | st.none() | st.booleans() | st.floats() | st.integers(-1, 2) | st.binary(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)
keys = st.dictionaries(words, anything, max_size=2)
turns = st.lists(st.builds(dict.__or__, st.sampled_from([ASK, ANSWER]), keys), max_size=2)
columns = st.sampled_from(
    [("messages",), ("conversation",), ("prompt", "completion"), ("instruction", "output")]
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(columns, turns | anything, turns | anything, keys)
def test_any_row_becomes_plain_utf8_or_has_a_reason(convert, names, first, second, others):
    with suppress(TokenmillError):
        result = convert(dict(zip(names, (first, second), strict=False)) | others)
        json.dumps(
            msgspec.to_builtins(result.records), allow_nan=False, ensure_ascii=False
        ).encode()
        msgspec.json.encode([result.invalid, result.concerns])
