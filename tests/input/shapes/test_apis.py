"""The same chat gives the same record, and so the same tokens, in every API's form."""

import json
import random
from contextlib import suppress
from copy import deepcopy

import msgspec
import pytest

import tokenmill
from support.api_forms import FORMS, as_bedrock, request_and_response
from support.shared_data import shared
from support.tiny import TINY_MODEL, chat, read_rows, turns, write_jsonl
from tokenmill._base.chat import Message, ToolCall
from tokenmill._base.errors import TokenmillError

TEXTS = ["Tide?", "High.", " é 潮 🌊\n", '{"output": 3}', "[1]", "<b>"]
PARAMETERS = {"type": "object", "properties": {"port": {"type": "string"}}}
ASK = {"role": "user", "content": "Tide?"}
HIGH = Message("assistant", "High.")


def generated_chat(seed, may_fail=True):
    draw = random.Random(seed)
    messages = [{"role": "system", "content": draw.choice(TEXTS)}] * draw.randint(0, 1)

    def answer(**keys):
        thought = {"reasoning_content": draw.choice(TEXTS)} if draw.random() < 0.5 else {}
        messages.append({"role": "assistant", "content": draw.choice(TEXTS)} | thought | keys)

    for _ in range(draw.randint(1, 3)):
        messages.append({"role": "user", "content": draw.choice(TEXTS)})
        for _ in range(draw.randint(0, 2)):
            ids = [f"c{len(messages)}_{n}" for n in range(draw.randint(1, 3))]
            arguments = json.dumps({"port": draw.choice([*TEXTS, 1.5, None, [{"a": 1}]])})
            function = {"name": draw.choice(["tide", "wind"]), "arguments": arguments}
            calls = [{"id": id, "type": "function", "function": function} for id in ids]
            answer(tool_calls=calls, **draw.choice([{}, {"content": None}]))
            for id in ids:
                mark = {"is_error": True} if may_fail and draw.random() < 0.2 else {}
                result = {"role": "tool", "tool_call_id": id, "content": draw.choice(TEXTS)}
                messages.append(result | mark)
        answer()
    functions = [{"name": n, "description": n, "parameters": PARAMETERS} for n in ("tide", "wind")]
    tools = [{"type": "function", "function": f} for f in functions[: draw.randint(0, 2)]]
    return {"messages": messages, "tools": tools}


def clean_records(result):
    assert (result.invalid, result.unwanted, result.concerns) == ([], {}, [])
    # As text, so that the order of keys counts.
    return list(map(repr, result.records))


@pytest.mark.parametrize("form", FORMS)
def test_a_chat_is_the_same_in_every_form(convert, form):
    chats = [generated_chat(seed, may_fail=form != "responses") for seed in range(150)]
    assert clean_records(convert(*map(FORMS[form], chats))) == clean_records(convert(*chats))


LOGS = {
    "proxy": lambda request, response: {"request": request, "response": response, "ts": 1},
    "beside": lambda request, response: request | {"response": response},
    "as text": lambda *both: dict(zip(("request", "response"), map(json.dumps, both), strict=True)),
    "OpenAI's batch": lambda request, response: {
        "custom_id": "a",
        "method": "POST",
        "url": "/v1/responses",
        "body": request,
        "response": {"status_code": 200, "body": response},
        "error": None,
    },
    "Anthropic's batch": lambda request, response: {
        "custom_id": "a",
        "params": request,
        "result": {"type": "succeeded", "message": response},
    },
    "Bedrock's batch": lambda request, response: {"modelInput": request, "modelOutput": response},
    "Bedrock's log": lambda request, response: {
        "input": {"inputContentType": "application/json", "inputBodyJson": request},
        "output": {"outputContentType": "application/json", "outputBodyJson": response},
    },
}


@pytest.mark.parametrize("log", LOGS)
def test_a_response_is_the_last_answer_even_if_a_file_mixes_apis(convert, log):
    chats = [generated_chat(seed, may_fail=False) for seed in range(50)]
    forms = ["openai", *FORMS] * 10
    rows = [LOGS[log](*request_and_response(*pair)) for pair in zip(chats, forms, strict=True)]
    assert clean_records(convert(*rows)) == clean_records(convert(*chats))


def test_every_form_builds_the_same_tokens(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    chats = [generated_chat(seed, may_fail=False) for seed in range(10)]
    files = [write_jsonl(tmp_path / f"{n}.jsonl", map(form, chats)) for n, form in FORMS.items()]
    as_text = [{key: json.dumps(v) for key, v in FORMS["responses"](c).items()} for c in chats]
    columns = {key: [row.get(key) for row in as_text] for key in ("input", "tools")}
    columns["instructions"] = [FORMS["responses"](c).get("instructions") for c in chats]
    pq.write_table(pa.table(columns), tmp_path / "table.parquet")
    outputs = []
    for number, data in enumerate([chats, *files, tmp_path / "table.parquet"]):
        tokenmill.build(data, model=TINY_MODEL, output=tmp_path / str(number))
        outputs.append(sorted(map(repr, read_rows(tmp_path / str(number)))))
    assert len(outputs[0]) == 10 and all(output == outputs[0] for output in outputs)


def test_the_bedrock_rows_of_these_tests_are_valid_for_botocore():
    session = pytest.importorskip("botocore.session").get_session()
    validate = pytest.importorskip("botocore.validate").validate_parameters
    shape = session.get_service_model("bedrock-runtime").operation_model("Converse").input_shape
    for seed in range(20):
        validate(as_bedrock(generated_chat(seed)) | {"modelId": "m"}, shape)


def test_one_real_exchange_is_the_same_in_four_apis(record):
    openings, tools = set(), set()
    for form in FORMS:
        request, response = (
            json.loads(shared(f"logs/{form}_{side}.json").read_bytes())
            for side in ("request", "response")
        )
        read = record({"request": request, "response": response})
        assert [m.role[0] for m in read.messages] == list("uattaua")
        # The models' answers differ, and each vendor has its own ids.
        calls = [(call.name, call.arguments) for call in read.messages[1].tool_calls]
        openings.add(repr([calls, [m.content for m in read.messages[:4]]]))
        tools.add(repr(read.tools))
    assert len(openings) == len(tools) == 1


def test_real_rollouts_keep_every_call_and_result(convert):
    lines = shared("logs/responses_rollouts.jsonl").read_bytes().splitlines()
    rows = list(map(json.loads, lines))
    result = convert(*rows)
    clean_records(result)
    for row, read in zip(rows, result.records, strict=True):
        items = row["response"]["output"]
        assert [call.id for m in read.messages for call in m.tool_calls] == [
            item["call_id"] for item in items if item["type"] == "function_call"
        ]
        assert [m.content for m in read.messages if m.role == "tool"] == [
            item["output"] for item in items if item["type"] == "function_call_output"
        ]


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


PNG = "data:image/png;base64,+/8="
SOURCE = {"type": "base64", "media_type": "image/png", "data": "+/8="}


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [user({"type": "image", "source": SOURCE}, "Tide?")]},
        {"messages": [user({"type": "image", "source": {"type": "url", "url": PNG}}, "Tide?")]},
        {
            "messages": [
                user({"image": {"format": "png", "source": {"bytes": "+/8="}}}, {"text": "Tide?"})
            ]
        },
        {
            "contents": [
                {"parts": [{"inline_data": {"mime_type": "image/png", "data": "-_8="}}, "Tide?"]}
            ]
        },
        {"input": [user({"type": "input_image", "image_url": PNG}, "Tide?")]},
    ],
)
def test_an_image_keeps_its_place(record, row):
    assert record(row).messages == [Message("user", ("Tide?",), images=((0, PNG),))]


def test_a_result_may_hold_an_image_and_be_followed_by_the_users_words(record):
    screenshot = [{"type": "image", "source": SOURCE}]
    result = {"type": "tool_result", "tool_use_id": "a", "content": screenshot}
    assert record({"messages": [user(result, {"type": "text", "text": "Go on."})]}).messages == [
        Message("tool", (), extra={"tool_call_id": "a"}, images=((0, PNG),)),
        Message("user", "Go on."),
    ]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [ASK, {"role": "assistant", "content": None, "refusal": "No."}]},
        {"messages": [ASK, {"role": "assistant", "content": "", "refusal": "No."}]},
        {"input": [ASK], "output": [assistant({"type": "refusal", "refusal": "No."})]},
    ],
)
def test_a_refusal_is_the_answer(record, row):
    assert record(row).messages[1] == Message("assistant", "No.")


def test_a_custom_tool_is_a_function_of_one_string(record):
    tool, call = {"name": "sh", "description": "Runs it"}, {"name": "sh", "input": "ls {"}
    in_responses = {
        "input": [ASK, {"type": "custom_tool_call", "call_id": "a", **call}],
        "tools": [{"type": "custom", **tool}],
    }
    answer = {"role": "assistant", "tool_calls": [{"id": "a", "type": "custom", "custom": call}]}
    read = record({"messages": [ASK, answer], "tools": [{"type": "custom", "custom": tool}]})
    assert record(in_responses) == read
    assert read.messages[1].tool_calls == (ToolCall("sh", {"input": "ls {"}, "a"),)
    assert read.tools[0]["function"]["parameters"]["properties"] == {"input": {"type": "string"}}


def test_geminis_types_are_lowered_and_its_results_are_matched_by_name(record):
    schema = {"type": "OBJECT", "properties": {"type": {"type": "STRING", "enum": ["A"]}}}
    calls = [{"function_call": {"name": name, "args": {}}, "text": None} for name in "ab"]
    results = [{"function_response": {"name": name, "response": {name: 1}}} for name in "ba"]
    read = record(
        {
            "contents": [{"role": "model", "parts": calls}, {"role": "user", "parts": results}],
            "config": {"tools": [{"function_declarations": [{"name": "a", "parameters": schema}]}]},
        }
    )
    assert [m.content for m in read.messages[1:]] == ['{"a": 1}', '{"b": 1}']
    assert read.tools[0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"type": {"type": "string", "enum": ["A"]}},
    }


def test_a_servers_tool_splits_the_answer_around_its_result(record):
    call = {"type": "server_tool_use", "id": "a", "name": "code_execution", "input": {}}
    result = {"type": "code_execution_tool_result", "tool_use_id": "a", "content": {"stdout": "3"}}
    read = record({"messages": [ASK, assistant(call, result, {"type": "text", "text": "High."})]})
    assert [m.content for m in read.messages[1:]] == [None, '{"stdout": "3"}', "High."]


@pytest.mark.parametrize(
    ("name", "given", "result"),
    [
        ("local_shell", "action", {"type": "local_shell_call_output", "output": "[]"}),
        ("apply_patch", "operation", {"type": "apply_patch_call_output", "output": "[]"}),
        ("tool_search", "arguments", {"type": "tool_search_output", "tools": []}),
    ],
)
def test_a_built_in_call_with_a_result_is_an_ordinary_call(record, name, given, result):
    call = {"type": f"{name}_call", "call_id": "a", given: {"path": "x"}}
    assert record({"input": [ASK, call, result | {"call_id": "a"}]}).messages[1:] == [
        Message("assistant", None, tool_calls=(ToolCall(name, {"path": "x"}, "a"),)),
        Message("tool", "[]", extra={"tool_call_id": "a"}),
    ]


def test_an_untrained_message_item_makes_its_whole_answer_untrained(record):
    call = {"type": "function_call", "call_id": "a", "name": "tide", "arguments": "{}"}
    read = record({"input": [ASK, assistant("Looking.") | {"weight": 0}, call | {"weight": 1}]})
    assert [m.train for m in read.messages] == [True, False]


def test_a_response_continues_a_prefilled_answer_and_is_not_added_twice(record):
    response = {"type": "message", **assistant({"type": "text", "text": "gh."})}
    assert record({"request": chat("Tide?", "Hi"), "response": response}).messages[1:] == [HIGH]
    response = {"choices": [{"message": turns("Tide?", "High.")[1]}]}
    assert record({"request": chat("Tide?", "High."), "response": response}).messages[1:] == [HIGH]


@pytest.mark.parametrize("verdict", [{"error": "Too short"}, assistant("9 out of 10")])
def test_a_finished_chat_takes_no_answer_from_another_column(convert, verdict):
    result = convert(chat("Tide?", "High.") | {"result": verdict})
    assert result.records[0].messages[1:] == [HIGH]
    assert [concern.code for concern, _ in result.concerns] == ["unused_column"]


@pytest.mark.parametrize(
    "outcome",
    [
        {"response": {"error": {"message": "Overloaded"}}},
        {"response": None, "error": {"code": "expired"}},
        {"result": {"type": "errored"}},
        {"response": {"choices": [{"message": {"role": "assistant", "content": ""}}]}},
        {"response": {"candidates": [{"finishReason": "SAFETY"}]}},
        {"response": {"output": [{"type": "reasoning", "summary": []}], "status": "incomplete"}},
    ],
)
def test_a_failed_request_has_nothing_to_train(convert, outcome):
    result = convert({"request": chat("Tide?", "High.", "Wind?"), **outcome})
    assert [error.reason for error in result.unwanted.values()] == ["nothing_to_train"]


CHOICE = {"message": {"role": "assistant", "content": "High."}}


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"input": [ASK], "tools": [{"type": "web_search"}]}, 'built-in tool "web_search"'),
        ({"messages": [ASK], "response": {"choices": [CHOICE] * 2}}, "but the first"),
        ({"request": {"messages": [ASK], "prediction": {"content": "Hi"}}}, '"prediction"'),
    ],
)
def test_what_has_no_place_in_a_chat_is_named(convert, row, words):
    [(concern, _)] = convert(row).concerns
    assert words in concern.message


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": [user({"type": "document", "source": SOURCE})]}, "not text or an image"),
        ({"contents": [{"parts": [{"fileData": {"mimeType": "video/mp4"}}]}]}, '"video/mp4"'),
        ({"input": [user({"type": "input_image", "file_id": "f"})]}, "only its id"),
        ({"messages": [user({"type": "hologram"})]}, 'unknown type "hologram"'),
        ({"request": {"messages": [ASK]}, "response": "data: {}\n\n"}, "streamed"),
        ({"request": {"messages": [ASK]}, "response": '{"text": "High.", "usage": {}}'}, "known"),
    ],
)
def test_content_that_is_not_understood_makes_the_row_invalid(reason, row, cause):
    assert cause in reason(row)


@pytest.mark.parametrize("form", ["openai", *FORMS])
def test_responses_without_their_requests_are_refused(convert, form):
    _, response = request_and_response(chat("Tide?", "High."), form)
    with pytest.raises(TokenmillError, match="without the requests"):
        convert(response)


def containers_in(value):
    if isinstance(value, dict | list) and value:
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers_in(inner)


def test_a_damaged_payload_is_converted_or_has_a_reason(convert):
    junk = [None, 1, "", "x", "\ud800", [], {}, [[]], [None], {"a": {}}, [{"type": []}], b"\xff"]
    for seed in range(1500):
        draw = random.Random(seed)
        pair = request_and_response(generated_chat(seed % 40), draw.choice(["openai", *FORMS]))
        row = deepcopy(LOGS["proxy"](*pair))
        for container in draw.sample(list(containers_in(row)), 2):
            keys = [*container, "type", "content"] if isinstance(container, dict) else [0, -1]
            container[draw.choice(keys)] = deepcopy(draw.choice(junk))
        with suppress(TokenmillError):
            result = convert(row)
            msgspec.json.encode([result.records, result.invalid, result.concerns])
