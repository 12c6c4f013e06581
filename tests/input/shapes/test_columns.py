import json

import pytest

from support.tiny import chat
from tokenmill._base.chat import Completion
from tokenmill._base.errors import TokenmillError
from tokenmill._config.reading import Reading
from tokenmill._input.shapes import column_value, detect, to_records


def converted(row, *arguments):
    return to_records([row], detect([row], Reading(), "a.jsonl"), *arguments)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"enable_thinking": False}, {"enable_thinking": False}),
        ({"enable_thinking": "False"}, {"enable_thinking": False}),
        ({"enable_thinking": ""}, None),
        ({"documents": '[{"text": "Ayr"}]'}, {"documents": [{"text": "Ayr"}]}),
        (
            {"enable_thinking": False, "chat_template_kwargs": {"enable_thinking": True}},
            {"enable_thinking": True},
        ),
    ],
)
def test_a_column_named_as_a_variable_goes_to_the_template(columns, expected):
    variables = frozenset(["enable_thinking", "documents"])
    result = converted(chat("Tide?", "High.") | columns, variables)
    assert (result.records[0].template_args, result.concerns) == (expected, [])


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a.b", 1), ("a.c.0", 3), ("a.c.-1", 4), ("a.c.2", "none"), ("Cell.x", 5), ("n.x", "none")],
)
def test_a_dotted_path_is_followed_unless_a_column_has_its_name(name, expected):
    row = {"a.b": 1, "a": {"b": 2, "c": [3, 4]}, "cell": '{"x": 5}', "n": "prose"}
    assert column_value(row, name, "none") == expected


def named_as_unused(result):
    return [concern.message.split('"')[1] for concern, _ in result.concerns]


def test_a_field_may_be_at_a_path_and_the_text_beside_it_is_unused(convert):
    row = {"data": {"q": "Tide?", "hint": "Ayr", "id": "a1"}, "replies": ["Low.", "High."]}
    paths = {"prompt": "data.q", "completion": "replies.-1"}
    result = convert(row, column=paths)
    assert result.records == [Completion("Tide?", "High.")]
    assert named_as_unused(result) == ["data.hint", "replies.0"]
    assert not convert(row, column=paths | {"data.hint": "", "replies.0": ""}).concerns


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("systemInstruction", {"parts": [{"text": "Be brief."}]}),
        ("instructions", "Be brief."),
        ("documents", [{"text": "Ayr"}]),
        ("question 2", "q2"),
        ("answer_2", 4),
        ("response", "Low."),
        ("source", "潮" * 100),
        ("meta", {"critique": "It is wrong. " * 10}),
    ],
)
def test_unused_text_is_named_however_short(convert, name, value):
    assert named_as_unused(convert(chat("Tide?", "High.") | {name: value})) == [name]


def test_plain_metadata_is_not_named(convert):
    metadata = {
        "id": "a1",
        "taskId": "ayr",
        "created_at": "May",
        "source": "web",
        "lang": "en",
        "when": "2024-05-01T10:00:00Z",
        "page": "https://example.com/a",
        "reward": "0.5",
        "ok": "True",
        "run": "123e4567-e89b-12d3-a456-426614174000",
        "meta": {"by": "Ann"},
        "tool_choice": "auto",
        "thinking": {"type": "enabled"},
        "stop": ["END"],
        "notes": " ",
    }
    assert convert(chat("Tide?", "High.") | metadata).concerns == []


def test_an_entry_of_dataset_info_reads_only_the_columns_that_it_names(convert):
    row = chat("Tide?", "High.") | {"system": "Be brief.", "label": False}
    entry = {"dataset_info": "dataset_info.json", "schema": "messages"}
    result = convert(row, **entry, column={"messages": "messages", "tools": "tools"})
    assert (len(result.records[0].messages), named_as_unused(result)) == (2, ["system"])
    assert len(convert(row, **entry, column={"system": "system"}).records[0].messages) == 3


TIDE = {"name": "tide", "parameters": {"type": "object"}}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([TIDE, TIDE], indent=2).encode("utf-16"),
        json.dumps({"tools": [{"name": "tide", "inputSchema": {"type": "object"}}] * 2}).encode(),
        f"\ufeff{json.dumps(TIDE)}\r\n{json.dumps(TIDE)}\r\n".encode(),
    ],
)
def test_a_tools_file_serves_the_chats_that_have_no_tools(convert, tmp_path, content):
    (file := tmp_path / "tools").write_bytes(content)
    rows = [chat("Tide?", "High."), chat("Wind?", "West.") | {"tools": [{"name": "wind"}]}]
    given, own = convert(*rows, tools=str(file)).records
    assert given.tools == [{"type": "function", "function": TIDE}] * 2
    assert own.tools == [{"type": "function", "function": {"name": "wind"}}]


@pytest.mark.parametrize("content", [None, b"", b"[{", b"[1]", b"[{}]", b"\xff\xff\xff"])
def test_a_wrong_tools_file_is_refused(convert, tmp_path, content):
    if content is not None:
        (tmp_path / "tools").write_bytes(content)
    with pytest.raises(TokenmillError, match=r"^--tools .*tools: "):
        convert(chat("Tide?", "High."), tools=str(tmp_path / "tools"))
