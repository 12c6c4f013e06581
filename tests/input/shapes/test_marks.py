import json
import random

import pytest

from support.tiny import chat, turns
from tokenmill._base.chat import Mask, Message, ToolCall

ASK = {"role": "user", "content": "Tide?"}
TIDE = ToolCall("tide", {})
CALL = {"function": {"name": "tide", "arguments": "{}"}}
BROKEN = {"id": "a", "function": {"name": "sh", "arguments": '{"cmd": "ls'}}
KEYS = ["weight", "loss", "train", "loss_mask", "step_loss_mask", "loss_scale", "training"]
MARKS = [*({key: 0} for key in KEYS), {"trainable": False}, {"masked": True}]


def answered(content=None, **keys):
    return {"messages": [ASK, {"role": "assistant", "content": content, **keys}]}


@pytest.mark.parametrize("mark", MARKS, ids=str)
def test_a_mark_holds_on_a_message_a_part_a_call_and_a_row(record, mark):
    [(key, value)] = mark.items()
    assert record(answered("No.", **mark)).messages[1] == Message("assistant", "No.", train=False)
    assert record(answered("No.", **{key: not value})).messages[1] == Message("assistant", "No.")
    parts = [{"type": "thinking", "thinking": "Hm.", **mark}, "So.", {"text": "No.", **mark}]
    assert record(answered(parts, tool_calls=[CALL, CALL | mark])).messages[1] == Message(
        "assistant", ("So.", "No."), "Hm.", (TIDE, TIDE), mask=Mask(((1, 0, 3),), (1,), True)
    )
    flags = [value, value, value, not value]
    for given in (flags, json.dumps(flags)):
        read = record(chat("Tide?", "No.", "Sure?", "High.") | {key: given})
        assert [m.train for m in read.messages[1::2]] == [False, True]


NO = {"train": False}


@pytest.mark.parametrize(
    "row",
    [
        answered(
            [
                {"type": "redacted_thinking"},
                {"type": "thinking", "thinking": "Hm.", **NO},
                {"type": "text", "text": "No.", **NO},
                {"type": "tool_use", "name": "tide", "input": {}},
                {"type": "tool_use", "name": "tide", "input": {}, **NO},
            ]
        ),
        answered(
            [
                {"reasoningContent": {"reasoningText": {"text": "Hm."}}, **NO},
                {"text": "No.", **NO},
                *({"toolUse": {"name": "tide"}, **mark} for mark in ({}, NO)),
            ]
        ),
        {
            "contents": [
                {
                    "role": "model",
                    "parts": [
                        {"text": "Hm.", "thought": True, **NO},
                        {"text": "No.", **NO},
                        *({"functionCall": {"name": "tide"}, **mark} for mark in ({}, NO)),
                    ],
                }
            ]
        },
        {
            "input": [
                {"type": "reasoning", "summary": ["Hm."], **NO},
                {"role": "assistant", "content": [{"type": "output_text", "text": "No.", **NO}]},
                *({"type": "function_call", "name": "tide", **mark} for mark in ({}, NO)),
            ]
        },
        {
            "messages": [
                {"role": "assistant", "content": "No.", "reasoning": "Hm.", "loss": False},
                *(
                    {"role": "tool_call", "content": '{"name": "tide"}', "loss": loss}
                    for loss in (True, False)
                ),
            ]
        },
    ],
    ids=["anthropic", "bedrock", "gemini", "responses", "ms-swift"],
)
def test_marks_on_blocks_hold_in_every_form(record, row):
    assert record(row).messages[-1] == Message(
        "assistant", "No.", "Hm.", (TIDE, TIDE), mask=Mask(((0, 0, 3),), (1,), True)
    )


def test_a_character_is_trained_if_only_trained_ranges_cover_it(record):
    for seed in range(200):
        draw = random.Random(seed)
        spans = [
            (*sorted(draw.choices(range(10), k=2)), draw.random() < 0.7)
            for _ in range(draw.randint(0, 4))
        ]
        detail = [dict(zip(("begin_offset", "end_offset", "train"), s, strict=True)) for s in spans]
        answer = record(answered("0123456789", train_detail=detail)).messages[1]
        ranges = answer.mask.text if answer.mask else ()
        assert [n for _, start, end in ranges for n in range(start, end)] == [
            n for n in range(10) if {train for a, z, train in spans if a <= n <= z} != {True}
        ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (answered("x", loss_scale=0.5), '"loss_scale" "0.5"'),
        (answered("x", loss_mask=[0, 1]), '"loss_mask" "a list"'),
        (answered([{"text": "x", "weight": 2}]), 'a part of message 2 has the "weight"'),
        (answered(tool_calls=[CALL | {"weight": 0.5}]), "a tool call of message 2"),
        (answered("x", train_detail=[{"begin_offset": 0, "end_offset": 9}]), "not within"),
        (answered(["a", "b"], train_detail=[{}]), "not one text"),
        (answered("x") | {"loss_mask": [1]}, "each of the 2 messages"),
        (answered("x") | {"weights": [0, 0.5]}, "each of the 2 messages"),
        (answered(tool_calls=[BROKEN]), "not valid JSON"),
        (answered(tool_calls=[CALL | NO, BROKEN]), "not valid JSON"),
    ],
)
def test_what_cannot_be_honoured_is_invalid(reason, row, cause):
    assert cause in reason(row)


@pytest.mark.parametrize(
    "row",
    [
        answered(tool_calls=[BROKEN], weight=0),
        answered(tool_calls=[BROKEN | NO]),
        {
            "messages": [
                *answered(tool_calls=[BROKEN])["messages"],
                {"role": "tool", "tool_call_id": "a", "content": "Bad JSON", "is_error": True},
            ]
        },
        {"prompt": answered(tool_calls=[BROKEN])["messages"], "completion": "Sorry."},
    ],
)
def test_a_malformed_call_that_may_be_untrained_stays_as_written(record, row):
    answer = record(row).messages[1]
    assert answer.tool_calls == (ToolCall("sh", '{"cmd": "ls', "a"),)
    assert [call for call, _ in answer.mask.broken_calls] == [0]


def test_an_untrained_turn_of_unreadable_calls_stays_as_text(record):
    turn = {"role": "function_call", "content": '{"name": "s', "weight": 0}
    assert record({"messages": [turn]}).messages == [
        Message("assistant", '{"name": "s', train=False)
    ]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [ASK | {"trainable": True}]},
        {"messages": turns([{"text": "Tide?", "weight": 1}])},
        chat("Tide?", "High.") | {"loss_mask": [1, 1]},
    ],
)
def test_asking_to_train_a_prompt_is_a_warning(convert, row):
    assert [concern.code for concern, _ in convert(row).concerns] == ["trained_prompt"]


def test_a_single_value_under_a_marks_name_is_not_a_mark(convert):
    result = convert(chat("Tide?", "High.") | {"weight": 0.5}, chat("a", "b") | {"training": "Row"})
    assert [read.messages[1].train for read in result.records] == [True, True]
    assert [(concern.code, row) for concern, row in result.concerns] == [("unused_column", 1)]
