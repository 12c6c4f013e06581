import json
from collections import OrderedDict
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
        {"messages": [{"role": "USER", "message": "Hi"}, {"role": "CHATBOT", "message": "Hello."}]},
        {"conversation": [{"human": "Hi", "assistant": "Hello."}]},
        {"input": [ASK], "output": "Hello.", "reasoning": "on"},
        {"input": json.dumps([ASK]), "output": "Hello."},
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
        answered(content="4", reasoning_details=[{"text": "2+2"}, {"data": "encrypted"}]),
        answered(content="4", reasoning="2+2", thinking_blocks=[{"thinking": "2+2"}]),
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


def test_text_under_an_unknown_key_is_named_unless_the_template_reads_it(convert, reason):
    row = answered(content="Hello.", function_calls="lamp(id=2)", name="Ann", timestamp="noon")
    [(concern, _)] = convert(row).concerns
    assert (concern.code, '"function_calls"' in concern.message) == ("unused_key", True)
    empty = answered(content="", function_calls="lamp(id=2)")
    assert 'an empty answer with text under "function_calls"' in reason(empty)
    result = convert(row, empty, words=frozenset(["function_calls"]))
    assert (result.invalid, result.concerns) == ([], [])


def written(role, *texts):
    return [{"role": role, "content": text} for text in texts]


def test_swifts_text_and_calls_are_one_turn(record):
    row = {"messages": [ASK, ANSWER, *written("tool_call", *[json.dumps(CALL)] * 2)]}
    calls = (ToolCall("lamp", ARGUMENTS),) * 2
    assert record(row).messages[1:] == [Message("assistant", "Hello.", tool_calls=calls)]


@pytest.mark.parametrize("around", ["{}", "<tool_call>\n{}\n</tool_call>"])
def test_reasoning_may_come_before_a_calls_json(record, around):
    text = "<think>\nDark.\n</think>\n" + around.format(json.dumps(CALL))
    assert record({"messages": written("function_call", text)}).messages == [
        Message("assistant", None, "Dark.", (ToolCall("lamp", ARGUMENTS),))
    ]


def test_hermes_results_lose_their_tags(record):
    both = "<tool_response>\non\n</tool_response>\n<tool_response>\noff\n</tool_response>\n"
    assert record({"messages": written("tool", both)}).messages == [
        Message("tool", "on"),
        Message("tool", "off"),
    ]


@pytest.mark.parametrize(("ids", "expected"), [("ba", "ab"), ("cab", "abc"), ("bx", "bx")])
def test_results_follow_the_order_of_their_calls_if_all_ids_are_known(record, ids, expected):
    row = answered(tool_calls=[CALL | {"id": id} for id in "abc"])
    row["messages"] += [{"role": "tool", "tool_call_id": id, "content": id} for id in ids]
    assert "".join(m.content for m in record(row).messages[2:]) == expected


def test_an_image_marker_in_an_answer_is_text(record):
    messages = [*written("user", "<image>Which tag?"), *written("assistant", "Use <image>.")]
    chat = record({"messages": messages, "images": ["sea.png"]})
    assert (chat.images(), chat.messages[1].content) == (["sea.png"], "Use <image>.")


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


call = st.fixed_dictionaries(
    {"function": st.fixed_dictionaries({"name": words, "arguments": words | anything})},
    optional={"id": words | anything},
)
usual_keys = {
    "content": words | anything | st.lists(st.fixed_dictionaries({"text": words}), max_size=1),
    "tool_calls": st.lists(call, max_size=2) | anything,
    **dict.fromkeys(["reasoning_content", "tool_call_id", "is_error"], words | st.booleans()),
}
roles = {"role": st.sampled_from(["user", "assistant", "tool", "tool_call"])}


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.fixed_dictionaries(roles, optional=usual_keys))
def test_the_shortcuts_read_a_message_as_the_general_reader_does(convert, message):
    # Only an exact dict takes a shortcut.
    quick, general = (
        convert({"messages": [m]}, schema="messages") for m in (message, OrderedDict(message))
    )
    assert repr(quick) == repr(general)
