"""Empty answers, error values and cut-off answers, and which answers count. Model-written data."""

import json

import pytest

from support.api_forms import request_and_response
from support.real_models import model_folder
from support.tiny import chat, turns

LOOP = "I will check that again. " * 20
BAD = {
    "empty_answer": " \n",
    "looping_answer": LOOP,
    "cut_off_answer": "<think>\nFirst I",
    "error_value": "#REF!",
    "foreign_markers": "High.<|eot_id|>",
}


def answered(**answer):
    return {"messages": [*turns("Tide?"), {"role": "assistant", **answer}]}


@pytest.mark.parametrize(
    ("answer", "detail"),
    [
        ({"content": ""}, "is empty"),
        ({"content": "\u3000\n"}, "is empty"),
        ({"content": [{"type": "text", "text": " "}] * 2}, "is empty"),
        ({"content": "<think>\n\n</think>\n\n"}, "is empty"),
        ({"content": "<think>Hm.</think>\n"}, "has reasoning and nothing after it"),
    ],
)
def test_an_answer_that_says_nothing(faults, answer, detail):
    assert faults(answered(**answer)) == {"empty_answer": f"message 2 {detail}"}


def test_reasoning_in_its_own_field_is_no_answer(faults):
    found = faults(answered(content="", reasoning_content="Hm."), model=model_folder("qwen3"))
    assert found == {"empty_answer": "message 2 has reasoning and nothing after it"}


@pytest.mark.parametrize("value", ["#N/A", "#DIV/0!", "#NAME?", " #VALUE!\n", "#WERT!"])
def test_an_error_value(faults, value):
    found = faults({"question": "Price?", "answer": value})
    assert found == {"error_value": f'message 2 is "{value.strip()}"'}


@pytest.mark.parametrize(
    "text",
    [
        *("0", "-", "N/A", "#1", "#YOLO!", "# Tides", "#N/A means that no match was found."),
        *("<think>Hm.</think>High.", "Open it with <think>.", "<think>a</think>End with </think>"),
        "<p>High.</p>",
    ],
)
def test_answers_that_only_look_faulty(faults, text):
    assert faults(chat("Tide?", text)) == {}


def test_an_unclosed_think_counts_once_with_its_finish_reason(faults):
    row = chat("go", "<think>\nI was cut off by max_tokens and") | {"finish_reason": "length"}
    assert faults(row) == {"cut_off_answer": "message 2 opens <think> and never closes it"}


@pytest.mark.parametrize(
    ("columns", "detail"),
    [
        ({"finish_reason": "length"}, 'finish_reason "length"'),
        ({"Stop Reason": "max_tokens"}, 'Stop Reason "max_tokens"'),
        ({"finishReason": "MAX_TOKENS"}, 'finishReason "MAX_TOKENS"'),
        ({"metadata": {"done_reason": "length"}}, 'done_reason "length"'),
        ({"finish_reason": "stop"}, None),
        ({"stop_reason": 128009}, None),
        ({"stop_reason": ["length"]}, None),
        ({"meta": "length"}, None),
    ],
)
def test_a_stop_reason_in_a_column_or_a_message(faults, columns, detail):
    rows = {
        "the row": {"question": "Tide?", "answer": "It is", **columns},
        "message 2": answered(content="It is", **columns),
    }
    for where, row in rows.items():
        assert faults(row) == ({"cut_off_answer": f"{where} has the {detail}"} if detail else {})


def test_a_stop_reason_in_a_column_is_about_the_last_answer(faults):
    row = chat("Tide?", "High.", "Wind?", "It is") | {"finish_reason": "length"}
    assert list(faults(row)) == ["cut_off_answer"]
    row["messages"][-1]["weight"] = 0
    assert faults(row) == {}


@pytest.mark.parametrize(
    ("form", "finished", "cut_off"),
    [
        ("openai", "stop", "length"),
        ("anthropic", "end_turn", "max_tokens"),
        ("bedrock", "end_turn", "max_tokens"),
        ("gemini", "STOP", "MAX_TOKENS"),
        ("responses", "completed", "incomplete"),
    ],
)
def test_the_stop_reason_of_each_api(faults, form, finished, cut_off):
    request, response = request_and_response(chat("Tide?", "It is"), form)
    assert faults({"request": request, "response": response}) == {}
    response = json.loads(json.dumps(response).replace(f'"{finished}"', f'"{cut_off}"'))
    assert faults({"request": request, "response": response}) == {
        "cut_off_answer": f'the response has the stop reason "{cut_off}"'
    }


def _claude_code(reason):
    asked, said = turns("Tide?", "It is")
    return [
        {"type": "user", "uuid": "q", "parentUuid": None, "sessionId": "s", "message": asked},
        {
            "type": "assistant",
            "uuid": "a",
            "parentUuid": "q",
            "sessionId": "s",
            "message": said | {"stop_reason": reason},
        },
    ]


def _openhands(reason):
    asked, said = turns("Tide?", "It is")
    response = {"choices": [{"message": said, "finish_reason": reason}]}
    return [{"messages": [asked], "response": response, "kwargs": {}, "timestamp": 1, "cost": 0}]


def _mini_swe_agent(reason):
    asked, said = turns("Tide?", "It is")
    extra = {"response": {"choices": [{"message": said, "finish_reason": reason}]}}
    return [{"trajectory_format": "mini-swe-agent-1", "messages": [asked, said | {"extra": extra}]}]


@pytest.mark.parametrize(
    ("log", "finished", "cut_off"),
    [
        (_claude_code, "end_turn", "max_tokens"),
        (_openhands, "stop", "length"),
        (_mini_swe_agent, "stop", "length"),
    ],
)
def test_the_stop_reason_in_an_agents_log(built, log, finished, cut_off):
    for reason, expected in ((finished, []), (cut_off, ["cut_off_answer"])):
        report, _ = built(log(reason), system="Be brief.")
        assert report.sources[0].schemas == ["agent_log"]
        assert [warning.code for warning in report.warnings] == expected


@pytest.mark.parametrize(("code", "text"), BAD.items())
def test_only_trained_answers_count(faults, code, text):
    row = chat("Tide?", text, "Again?", "High.")
    assert list(faults(row)) == [code]
    assert faults(row, train_on="last") == {}
    row["messages"][1]["weight"] = 0
    assert faults(row) == {}
    assert list(faults(row, train_on="all")) == [code]


@pytest.mark.parametrize(("code", "text"), list(BAD.items())[1:])
def test_an_answer_may_be_bad_on_purpose(faults, code, text):
    assert faults({"prompt": "Tide?", "chosen": "High.", "rejected": text}) == {}
    assert list(faults({"prompt": "Tide?", "chosen": text, "rejected": "Low."})) == [code]
    assert faults(chat("Tide?", text) | {"label": False, "finish_reason": "length"}) == {}
    assert list(faults(chat("Tide?", text) | {"label": True})) == [code]


def test_only_the_trained_parts_of_an_answer_count(faults):
    parts = [{"type": "text", "text": LOOP, "train": False}, {"type": "text", "text": "High."}]
    assert faults(answered(content=parts)) == {}
    row = chat("Tide?", f"<think>{LOOP}</think>High.")
    assert list(faults(row)) == ["looping_answer"]
    assert faults(row, untrained="reasoning") == {}
