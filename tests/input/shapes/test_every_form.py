"""Readers and shapes together. Equal records give equal tokens: later stages see no more."""

import csv
import gzip
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.shared_data import shared
from tokenmill._base.chat import Chat, Message
from tokenmill._config.reading import Reading
from tokenmill._input import cut, find, read
from tokenmill._input.shapes import detect, to_records


def load(data, **options):
    records, invalid, schema = [], [], None
    for file in find(data, Reading(**options)):
        for block in cut(file):
            schema = schema or detect(read(block, limit=200).values, file.reading, file.name)
            rows = read(block)
            result = to_records(rows.values, schema)
            assert not result.concerns
            records += result.records
            invalid += rows.invalid + result.invalid
    return schema.name, records, invalid


def spoken(pairs, keys=("role", "content"), roles=("user", "assistant")):
    turns = (turn for pair in pairs for turn in zip(roles, pair, strict=True))
    return [dict(zip(keys, turn, strict=True)) for turn in turns]


SHAPES = {
    "messages": lambda pairs: {"messages": spoken(pairs)},
    "sharegpt": lambda pairs: {"conversations": spoken(pairs, ("from", "value"), ("human", "gpt"))},
    "alpaca": lambda pairs: (
        {"instruction": pairs[-1][0], "input": "", "output": pairs[-1][1]} | {"history": pairs[:-1]}
    ),
    "qa": lambda pairs: {"question": pairs[-1][0], "answer": pairs[-1][1], "history": pairs[:-1]},
    "completion": lambda pairs: {"prompt": spoken(pairs)[:1], "completion": spoken(pairs)[1:]},
    "telechat": lambda pairs: {
        "input": "".join(f"<_user>{q}<_bot>{a}" for q, a in pairs[:-1]) + f"<_user>{pairs[-1][0]}",
        "output": pairs[-1][1],
    },
    "xtuner": lambda pairs: {"conversation": [{"input": q, "output": a} for q, a in pairs]},
}


def cells(rows):
    body = [[v if isinstance(v, str) else json.dumps(v) for v in row.values()] for row in rows]
    return [list(rows[0]), *body]


def saved(rows, path):
    if path.suffix == ".jsonl":
        path.write_bytes("".join(json.dumps(r, ensure_ascii=False) + "\n" for r in rows).encode())
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows, indent=2), "utf-16")
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress(json.dumps(rows).encode()))
    elif path.suffix in (".csv", ".tsv"):
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t").writerows(
                cells(rows)
            )
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in cells(rows):
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        return pa.Table.from_pylist(rows) if path.suffix == ".table" else rows
    return path


texts = st.text('"\\,;\t\n {[é三😀\u2028a', min_size=1, max_size=10).filter(str.strip)
texts |= st.sampled_from(["007", "1.50", "NA", "null", "true"])
chats = st.lists(
    st.lists(st.lists(texts, min_size=2, max_size=2), min_size=1, max_size=3),
    min_size=1,
    max_size=3,
)


@pytest.mark.parametrize(
    "suffix", ["jsonl", "json", "json.gz", "csv", "tsv", "xlsx", "parquet", "table", "dicts"]
)
@settings(max_examples=12, derandomize=True, deadline=None)
@given(chats=chats)
def test_the_same_chats_in_every_shape_and_file_type_are_the_same(tmp_path_factory, suffix, chats):
    path = tmp_path_factory.mktemp("forms") / f"rows.{suffix}"
    expected = [Chat([Message(**turn) for turn in spoken(pairs)]) for pairs in chats]
    for name, shape in SHAPES.items():
        assert load(saved([shape(pairs) for pairs in chats], path)) == (name, expected, [])


@pytest.mark.parametrize(
    ("name", "shape", "kept", "invalid"),
    [
        ("alpaca_en.json", "alpaca", 300, 0),
        ("sharegpt_tools_en.json", "sharegpt", 112, 0),
        ("sharegpt_identity.json", "sharegpt", 500, 0),
        ("messages_kto_en.json", "messages", 93, 0),
        ("sharegpt_preference_en.json", "preference", 63, 0),
        ("openai_preference.jsonl", "preference", 83, 0),
        ("messages_images.json", "messages", 6, 0),
        ("messages_typed_parts_reasoning_tools.jsonl", "messages", 50, 0),
        ("messages_reasoning_loss_flags.jsonl", "messages", 13, 4),
        ("openai_tool_calls.jsonl", "messages", 86, 0),
        ("raft_en.jsonl", "raft", 20, 0),
        ("prompt_completion_t0.jsonl", "completion", 200, 0),
        ("qa_ko.csv", "qa", 4472, 0),
        ("gsm8k_test.jsonl.gz", "qa", 1319, 0),
        ("text_c4.jsonl", "text", 118, 0),
        ("tiny_shakespeare.txt", "text", 32777, 0),
    ],
)
def test_public_files_are_read_with_no_option(name, shape, kept, invalid):
    found, records, refused = load(shared(f"shapes/{name}"))
    assert (found, len(records), len(refused)) == (shape, kept, invalid)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("alpaca_en_demo", "alpaca_en.json"),
        ("glaive_toolcall_en_demo", "sharegpt_tools_en.json"),
        ("dpo_en_demo", "sharegpt_preference_en.json"),
        ("kto_en_demo", "messages_kto_en.json"),
        ("wiki_demo", "text_wiki.txt"),
    ],
)
def test_a_described_dataset_equals_its_file(name, file):
    described = load(name, dataset_info=str(shared("shapes/dataset_info.json")))
    assert described[1:] == load(shared(f"shapes/{file}"))[1:]
