"""Empty answers, error values and cut-off answers, and which answers count. Model-written data."""

import json

import pytest

from support.api_forms import request_and_response
from support.real_models import model_folder
from support.tiny import TINY_MODEL, chat, read_rows, trained_runs, turns
from tokenmill import ChatTokenizer, TokenmillError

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
    assert faults(row) == {"cut_off_answer": 'the row has the finish_reason "length"'}


@pytest.mark.parametrize(
    ("columns", "detail"),
    [
        ({"finish_reason": "length"}, 'finish_reason "length"'),
        ({"Stop Reason": "max_tokens"}, 'Stop Reason "max_tokens"'),
        ({"finishReason": "MAX_TOKENS"}, 'finishReason "MAX_TOKENS"'),
        ({"metadata": {"done_reason": "length"}}, 'done_reason "length"'),
        ({"finish_reason": "abort"}, 'finish_reason "abort"'),
        ({"finish_reason": "stop"}, None),
        ({"finish_reason": "FinishReason.STOP"}, None),
        ({"finish_reason": "stop", "stop_reason": "Observation"}, None),
        ({"stop_reason": "<|im_end|>"}, None),
        ({"stop_reason": "max_turns"}, None),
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
        *(("openai", "stop", reason) for reason in ("length", "error", "abort", "unheard_of")),
        *(("anthropic", "end_turn", reason) for reason in ("max_tokens", "refusal", "pause_turn")),
        *(("bedrock", "end_turn", reason) for reason in ("max_tokens", "guardrail_intervened")),
        *(("gemini", "STOP", reason) for reason in ("MAX_TOKENS", "SPII", "OTHER")),
        *(("responses", "completed", reason) for reason in ("incomplete", "failed", "in_progress")),
    ],
)
def test_the_stop_reason_of_each_api(faults, form, finished, cut_off):
    request, response = request_and_response(chat("Tide?", "It is"), form)
    assert faults({"request": request, "response": response}) == {}
    response = json.loads(json.dumps(response).replace(f'"{finished}"', f'"{cut_off}"'))
    [(code, detail)] = faults({"request": request, "response": response}).items()
    assert code == "cut_off_answer" and detail.endswith(f'reason "{cut_off}"')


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
    report, _ = built(log(finished), system="Be brief.")
    assert (report.sources[0].schemas, report.answers.trained) == (["agent_log"], 1)
    with pytest.raises(TokenmillError, match=f'(?s)"{cut_off}".*--allow cut_off_answer'):
        built(log(cut_off))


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


@pytest.mark.parametrize("text", list(BAD.values())[:4])
def test_a_bad_answer_is_shown_and_the_rest_of_its_chat_is_trained(built, text):
    row, decode = (
        chat("Tide?", "High.", "Wind?", text, "Rain?", "None."),
        ChatTokenizer(TINY_MODEL).decode,
    )
    [sample] = read_rows(built([row])[1])
    assert f"assistant\n{text}<|im_end|>" in decode(sample["input_ids"])
    assert list(map(decode, trained_runs(**sample))) == ["High.<|im_end|>", "None.<|im_end|>"]


def test_where_every_token_is_trained_the_chat_ends_before_a_bad_answer(built):
    report, output = built(
        [chat("Tide?", "High.", "Wind?", "#N/A", "Rain?", "None.")], train_on="all"
    )
    assert report.answers.untrained == {"error_value": 1, "after_untrained": 1}
    assert "#N/A" not in ChatTokenizer(TINY_MODEL).decode(read_rows(output)[0]["input_ids"])


def test_a_chat_tokenizer_encodes_what_it_is_given():
    assert len(ChatTokenizer(TINY_MODEL).encode(turns("Tide?", LOOP))) == 1
    assert ChatTokenizer(TINY_MODEL, max_length=30).encode(turns(*"abcdefgh")) == []


@pytest.mark.parametrize(
    ("said", "code"),
    [
        ("[Request interrupted by user]", "cut_off_answer"),
        ("[Request interrupted by user]\nNo, the other one.", "cut_off_answer"),
        ("[Request interrupted by user for tool use]", None),
        ("What does [Request interrupted by user] mean?", None),
        ("Command not executed. The user rejected your command with: no", "refused_call"),
    ],
)
def test_an_answer_that_the_user_stopped(faults, said, code):
    assert list(faults(chat("Tide?", "It is", said, "High."))) == [code] * bool(code)


@pytest.mark.parametrize(
    ("result", "is_refused"),
    [
        ("The user doesn't want to proceed with this tool use. It was rejected.", True),
        ("exec command rejected by user", True),
        ("Permission denied (publickey).", False),
        ("main.rs:7: exec command rejected by user", False),
    ],
)
def test_a_call_that_the_user_refused(faults, result, is_refused):
    row = answered(tool_calls=[{"name": "sh", "arguments": {}}]) | {"tools": [{"name": "sh"}]}
    row["messages"] += [{"role": "tool", "content": result}, turns("", "Fine.")[1]]
    assert list(faults(row, template="chatml")) == ["refused_call"] * is_refused


@pytest.mark.parametrize(
    ("text", "is_harness"),
    [
        ("Exit due to cost limit", True),
        ("Exit due to runtime error: no container", True),
        ("Exit due to repeated format/blocklist/bash syntax errors", True),
        ("No response requested.", True),
        ("API Error: 529 overloaded", True),
        ("Exit due to cost limit means that the budget ran out.", False),
        ("API Error: this is how the client reports a failure.", False),
    ],
)
def test_text_that_a_harness_wrote(faults, text, is_harness):
    assert list(faults(chat("Go on.", text))) == ["harness_text"] * is_harness
