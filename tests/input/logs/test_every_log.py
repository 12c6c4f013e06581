"""One chat, as each tool would have logged it, is read as that chat."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.log_forms import LOG_FORMS, save_log
from support.shared_data import shared
from support.tiny import chat, write_jsonl
from tokenmill import TokenmillError
from tokenmill._config.reading import Reading
from tokenmill._input.shapes import detect, to_records

texts = st.text('"\\,\n {[é三😀\u2028a', min_size=1, max_size=8).map("x{}x".format)
arguments = st.dictionaries(texts, texts | st.integers(-9, 9) | st.lists(texts), max_size=2)


@st.composite
def rows(draw, most_calls=3):
    def answer():
        thought = {"reasoning_content": draw(texts)} if draw(st.booleans()) else {}
        return {"role": "assistant", "content": draw(texts), **thought}

    messages = []
    for _ in range(draw(st.integers(1, 3))):
        messages.append({"role": "user", "content": draw(texts)})
        for _ in range(draw(st.integers(0, 2))):
            ids = [f"c{len(messages)}-{n}" for n in range(draw(st.integers(1, most_calls)))]
            functions = ({"name": "tide", "arguments": json.dumps(draw(arguments))} for _ in ids)
            calls = [
                {"id": call_id, "type": "function", "function": function}
                for call_id, function in zip(ids, functions, strict=True)
            ]
            messages.append(answer() | {"tool_calls": calls})
            messages += ({"role": "tool", "tool_call_id": i, "content": draw(texts)} for i in ids)
        messages.append(answer())
    return {"messages": messages}


@pytest.mark.parametrize("form", LOG_FORMS)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(data=st.data())
def test_a_chat_is_the_same_in_every_log(tmp_path_factory, chats_in, form, data):
    row = data.draw(rows(most_calls=1 if form == "chatgpt" else 3))
    path = save_log(LOG_FORMS[form](row, "run"), tmp_path_factory.mktemp("logs") / "run")
    [read] = chats_in(path)
    assert [
        (m.role, "".join(m.texts()), m.reasoning, [(c.name, c.arguments) for c in m.tool_calls])
        for m in read.messages
        if m.role != "system"
    ] == [
        (
            *(m["role"], m["content"], m.get("reasoning_content")),
            [("tide", json.loads(c["function"]["arguments"])) for c in m.get("tool_calls", ())],
        )
        for m in row["messages"]
    ]
    assert not any("missing_context" in (m.extra or ()) for m in read.messages)


def test_one_folder_may_hold_every_format(built, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    for name, form in LOG_FORMS.items():
        save_log(form(chat(f"Which log is {name}?", f"It is {name}."), name), logs / name)
    write_jsonl(logs / "rows.jsonl", [chat("And this?", "A row.")])
    report, _ = built(logs)
    assert (report.rows_read, report.answers.trained) == (len(LOG_FORMS) + 1,) * 2


CALL = {"id": "c", "type": "function", "function": {"name": "tide", "arguments": "{}"}}
WITH_A_CALL = {
    "messages": [
        {"role": "user", "content": "Tide?"},
        {"role": "assistant", "content": "Wait.", "reasoning_content": "Hm.", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c", "content": "high"},
        {"role": "assistant", "content": "High."},
    ]
}


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


@pytest.mark.parametrize("form", LOG_FORMS)
def test_a_wrong_value_anywhere_gives_no_traceback_and_loses_no_run(read_log, form):
    draw, text = random.Random(form), json.dumps(LOG_FORMS[form](WITH_A_CALL, "run"))
    for _ in range(150):
        holder, key = draw.choice(list(places(log := json.loads(text))))
        holder[key] = draw.choice([None, 7, True, "", "odd", [], [None], [[1]], {}, {"type": []}])
        try:
            read = read_log(log)
            assert read.values or read.invalid
            if read.values:
                to_records(read.values, detect(read.values, Reading(), "run"))
        except TokenmillError:
            pass


@pytest.mark.parametrize(
    ("name", "log_format"),
    [
        ("atif_terminus.json", "atif"),
        ("atif_terminus.cont-1.json", "atif"),
        ("claude_stream.json", "claude_stream"),
        ("codex_two_system.jsonl", "codex"),
        ("gemini_cli.json", "gemini_cli"),
        ("inspect_browser.json", "inspect"),
        ("inspect_popularity.eval", "inspect"),
        ("langfuse_claude.json", "langfuse"),
        ("langfuse_msagent.json", "langfuse"),
        ("otlp.json", "opentelemetry"),
        ("pi.jsonl", "pi"),
    ],
)
def test_real_logs_are_chats_with_no_raw_json_in_an_answer(read_all, chats_in, name, log_format):
    read = read_all(path := shared(f"more_logs/{name}"))
    assert ({row["log_format"] for row in read.values}, read.invalid) == ({log_format}, [])
    answers = [m for chat in chats_in(path) for m in chat.messages if m.role == "assistant"]
    assert answers
    assert not any('"role"' in text for answer in answers for text in answer.texts())
