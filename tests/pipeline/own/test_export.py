"""`export` and `read`."""

import base64
import json
from pathlib import Path

import datasets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenmill
from support.peers import run_apart
from support.real_models import model_folder
from support.shared_data import shared
from support.tiny import chat, files_of, read_dropped, read_rows, turns, write_jsonl
from tokenmill import TokenmillError
from tokenmill._pipeline.write.exported import ExportedRows

TIDE = {"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}
WITH_CALLS = {
    "conversations": [
        {"from": "human", "value": "Tides?"},
        {
            "from": "function_call",
            "value": json.dumps([{"name": "tide", "arguments": {"n": 1}}] * 2),
        },
        *({"from": "observation", "value": text} for text in ("high", "low")),
        {"from": "gpt", "value": "High, then low."},
    ],
    "tools": [TIDE],
}
PNG = b"\x89PNG\r\n\x1a\n0"


def rows_in(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def test_chats_are_written_cleaned_with_their_ledger(command, tmp_path):
    key = "sk-ant-api03-" + "Zx9Qw8Er7Ty6Ui5Op4As3Df2Gh1Jk0Lm" * 3
    rows = [
        chat("Q1", "A1") | {"ok": 1, "meta": {"id": 7}},
        chat("Q1", "A1", f"My key is {key}", "", "Q3", "A3") | {"ok": 1, "meta": {"id": 8}},
        chat("Q4", "A4") | {"ok": 0},
    ]
    write_jsonl(tmp_path / "a.jsonl", rows)
    ran = command("export", "a.jsonl", "-o", "b.jsonl", "--where", "ok", "--keep-column", "meta")
    assert (ran.status, ran.err) == (0, "")
    assert "1 row in b.jsonl" in ran.out
    [row] = rows_in("b.jsonl")
    assert [message.get("weight") for message in row["messages"]] == [None] * 3 + [0, None, None]
    assert row["meta"] == {"id": 8}
    assert not any(key.encode() in data for n, data in files_of(tmp_path).items() if n != "a.jsonl")
    ledger = tmp_path / "b.jsonl.report"
    assert [(d["line"], d["reason"]) for d in read_dropped(ledger)] == [
        (1, "prefix"),
        (3, "filtered"),
    ]
    origin = {"source": "a.jsonl", "file": "a.jsonl", "line": 2, "split": "train"}
    assert rows_in(ledger / "origins.jsonl") == [origin]
    assert "tokens" not in json.loads((ledger / "report.json").read_bytes())


texts = st.text('"\\\n é三😀a', min_size=1, max_size=6).map("x{}x".format)
parts = st.lists(
    st.fixed_dictionaries({"type": st.just("text"), "text": texts, "train": st.booleans()}),
    min_size=1,
    max_size=3,
)
calls = st.lists(
    st.fixed_dictionaries(
        {
            "name": st.just("tide"),
            "arguments": st.dictionaries(texts, texts, max_size=2),
            "train": st.booleans(),
        }
    ),
    max_size=2,
)
answers = st.fixed_dictionaries(
    {"role": st.just("assistant"), "content": texts | parts, "tool_calls": calls},
    optional={"reasoning_content": texts, "weight": st.sampled_from([0, 1, 1])},
)


def as_chat(number, said):
    messages = []
    for answer in said:
        messages += [{"role": "user", "content": f"Q{number}"}, answer]
        messages += [{"role": "tool", "content": "high"}] * len(answer["tool_calls"])
    return {"messages": [*messages, *turns("Sure?", "Yes.")], "tools": [TIDE]}


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@settings(max_examples=2, derandomize=True, deadline=None)
@given(st.lists(st.lists(answers, min_size=1, max_size=3), min_size=20, max_size=20))
def test_building_an_export_is_building_its_source(tmp_path_factory, suffix, chats):
    folder, model = tmp_path_factory.mktemp("export"), model_folder("qwen3")
    rows = [as_chat(*numbered) for numbered in enumerate(chats)]
    tokenmill.export(rows, output=folder / f"a.{suffix}")
    tokenmill.build(rows, model=model, output=folder / "direct")
    tokenmill.build(folder / f"a.{suffix}", model=model, output=folder / "again")
    assert read_rows(folder / "again") == read_rows(folder / "direct")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("logs/claude_code_long.jsonl", {"untrained": ["failed-calls"], "system": "Be brief."}),
        ("logs/responses_rollouts.jsonl", {"train_on": "last", "max_tool_result": 50}),
        ("shapes/sharegpt_tools_en.json", {"dedupe": True, "shuffle": True}),
        ("shapes/sharegpt_preference_en.json", {"system": "Be brief."}),
        ("shapes/messages_kto_en.json", {}),
        ("shapes/text_c4.jsonl", {}),
    ],
)
def test_real_data_builds_the_same_through_an_export(built, tmp_path, name, options):
    model, exported = model_folder("qwen3"), tmp_path / "a.jsonl"
    tokenmill.export(shared(name), output=exported, **options)
    direct, again = built(shared(name), model=model, **options), built(exported, model=model)
    assert read_rows(again[1]) == read_rows(direct[1])


def test_the_split_is_that_of_a_build(built, tmp_path):
    rows = [chat(f"Question {n // 2}?", f"A{n}") for n in range(40)]
    options = {"validation": 0.25, "seed": 3}
    tokenmill.export(rows, output=tmp_path / "a.jsonl", **options)
    held = built(tmp_path / "a.validation.jsonl")[1]
    assert read_rows(held) == read_rows(built(rows, **options)[1], "validation")
    tokenmill.export(rows, output=tmp_path / "a.jsonl", overwrite=True)
    assert not (tmp_path / "a.validation.jsonl").exists()


def test_a_partly_trained_answer_has_no_weight_for_other_tools():
    halves = [
        {"type": "text", "text": "Wrong. ", "train": False},
        {"type": "text", "text": "Right."},
    ]
    rows = tokenmill.read([chat("Q", halves, "Q2", "A2")])
    [row] = rows
    assert row["messages"][1]["weight"] == 0
    assert rows.report.answers.untrained == {"partly_masked": 1}
    row["messages"][1]["content"] = "No."
    with pytest.raises(TokenmillError, match="does not fit its text"):
        tokenmill.read([dict(row)])


def test_an_images_file_goes_into_its_row(tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    data = write_jsonl(
        tmp_path / "a.jsonl", [chat("<image>What?", "A dot.") | {"images": ["a.png"]}]
    )
    [row] = tokenmill.read(data)
    url = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    assert row["messages"][0]["content"] == [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": "What?"},
    ]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize("other", ["A", [{"type": "text", "text": t} for t in "AB"]])
def test_datasets_loads_an_export(tmp_path, suffix, other):
    sources = [{"path": [row | {"n": 1}]} for row in (WITH_CALLS, chat("Q", other))]
    tokenmill.export(sources=sources, output=(path := tmp_path / f"a.{suffix}"), keep_column="n")
    builder = "json" if suffix == "jsonl" else suffix
    first, second = datasets.load_dataset(
        builder, data_files=str(path), split="train", cache_dir=tmp_path
    )
    assert first["messages"][1]["tool_calls"][1]["function"] == {
        "name": "tide",
        "arguments": '{"n":1}',
    }
    assert (second["messages"][1]["content"], second["n"]) == (other, 1)


@pytest.mark.peers
def test_the_rows_have_the_types_of_openais_package(tmp_path):
    sources = [{"path": [WITH_CALLS]}, {"path": shared("logs/claude_code_long.jsonl")}]
    tokenmill.export(sources=sources, output=tmp_path / "a.jsonl")
    code = """
import json, sys
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam
from pydantic import TypeAdapter
messages, tools = map(TypeAdapter, (ChatCompletionMessageParam, ChatCompletionFunctionToolParam))
calls = 0
for row in map(json.loads, open(sys.argv[1])):
    list(map(tools.validate_python, row.get("tools", ())))
    for message in row["messages"]:
        calls += len(list(messages.validate_python(message).get("tool_calls", ())))
print(calls)
"""
    assert int(run_apart(["openai==3.76.1"], "-c", code, tmp_path / "a.jsonl")) > 2


def test_read_yields_the_exports_rows_with_their_origins(tmp_path):
    data = write_jsonl(
        tmp_path / "a.jsonl",
        [chat("Q", ""), WITH_CALLS | chat("Q2", "A2") | {"conversations": None}],
    )
    tokenmill.export(data, output=tmp_path / "b.jsonl")
    rows = tokenmill.read(data)
    assert rows.report.dropped == {"nothing_to_train": 1}
    [row] = rows
    assert [row] == rows_in(tmp_path / "b.jsonl")
    assert row.origin == ("a.jsonl", str(data), 2, "train")


def test_an_export_appears_whole_or_not_at_all(tmp_path, monkeypatch):
    rows, output = [chat(f"Q{n}", "A") for n in range(9)], tmp_path / "a.jsonl"
    tokenmill.export(rows[:4], output=output, validation=1)
    before, origins = files_of(tmp_path), ExportedRows.origins

    def failing(self, split):
        if split == "validation":
            raise OSError(28, "No space left on device")
        return origins(self, split)

    monkeypatch.setattr(ExportedRows, "origins", failing)
    with pytest.raises(TokenmillError, match="No space"):
        tokenmill.export(rows, output=output, validation=1, overwrite=True)
    assert {n: data for n, data in files_of(tmp_path).items() if not n.endswith(".block")} == before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"output": "a.jsonl", "overwrite": True}, "is read by this export"),
        ({"output": "other.jsonl"}, "--overwrite"),
        ({"output": "b.csv"}, ".jsonl or .parquet"),
        ({"max_length": 9}, "--max-length is about tokens"),
        ({"train_on": "all"}, "cannot hold --train-on all"),
        ({"keep_column": "messages"}, "another name"),
        ({"data": ["a.jsonl", "other.jsonl"]}, "Export them apart"),
    ],
)
def test_what_an_export_cannot_do_is_refused(tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "a.jsonl", [chat("Q", "A")])
    write_jsonl(tmp_path / "other.jsonl", [{"text": "Words."}])
    before = files_of(tmp_path)
    with pytest.raises(TokenmillError, match=words):
        tokenmill.export(**{"data": "a.jsonl", "output": "b.jsonl", **options})
    assert files_of(tmp_path) == before
