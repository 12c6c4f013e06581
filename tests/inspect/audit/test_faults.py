"""Each fault is planted in sound rows, as another tool would have written them."""

import json
import shutil
import subprocess
import sys
from itertools import chain

import pyarrow as pa
import pytest
from pyarrow import parquet

import tokenmill
from support.tiny import TINY_MODEL, chat, turns, write_jsonl

CHAT = tokenmill.ChatTokenizer(TINY_MODEL)
ADDED = json.loads((TINY_MODEL / "tokenizer.json").read_text())["added_tokens"]
BOS, STOP, PAD = (
    next(token["id"] for token in ADDED if token["content"] == text)
    for text in ("<|start|>", "<|im_end|>", "<|pad|>")
)


def sound_rows(tokenizer=CHAT):
    chats = (
        turns(f"Question {n}?", "Yes.", "Sure?", "Quite.", system="Be brief.") for n in "12345"
    )
    return [{"input_ids": s.input_ids, "labels": s.labels} for [s] in map(tokenizer.encode, chats)]


def faults(data, **settings):
    audit = tokenmill.check(built=data, **{"model": TINY_MODEL, **settings})
    return {w.code: [int(place.rpartition(":")[2]) for place in w.first] for w in audit.warnings}


def row(ids, labels, **columns):
    return {"input_ids": ids, "labels": labels, **columns}


def first_answer(labels):
    return next(at for at, label in enumerate(labels) if label != -100)


def trained_at(position):
    def plant(ids, labels):
        at = position(ids, labels)
        return row(ids, [*labels[:at], ids[at], *labels[at + 1 :]])

    return plant


def first_stop_masked(ids, labels):
    at = labels.index(STOP)
    return row(ids, [*labels[:at], -100, *labels[at + 1 :]])


PLANTS = {
    "doubled_bos": [lambda ids, labels: row([BOS, *ids], [-100, *labels])],
    "no_stop_token": [
        lambda ids, labels: row(ids, [-100 if label == STOP else label for label in labels]),
        lambda ids, labels: row(ids[: labels.index(STOP)], labels[: labels.index(STOP)]),
        lambda ids, labels: row(ids[:-2], labels[:-2]),
        first_stop_masked,
    ],
    "trained_prompt": [
        lambda ids, labels: row(ids, ids),
        trained_at(lambda ids, labels: ids.index(STOP) - 1),
        trained_at(lambda ids, labels: ids.index(STOP, ids.index(STOP) + 1) - 1),
        trained_at(lambda ids, labels: ids.index(STOP, labels.index(STOP) + 1) - 1),
    ],
    "trained_padding": [
        lambda ids, labels: row([*ids, PAD], [*labels, PAD]),
        lambda ids, labels: row([PAD] * 3 + ids, [PAD] * 3 + labels),
        lambda ids, labels: row(ids + [STOP] * 5, labels + [STOP] * 5),
    ],
    "nothing_to_train": [lambda ids, labels: row(ids, [-100] * len(ids)), lambda *_: row([], [])],
    "out_of_vocabulary": [
        lambda ids, labels: row([*ids, 10**6], [*labels, -100]),
        lambda ids, labels: row([*ids, -100], [*labels, -100]),
    ],
    "no_boundaries": [lambda ids, labels: row(ids * 2, labels * 2)],
    "lengths_differ": [lambda ids, labels: row(ids, labels[1:])],
}


@pytest.mark.parametrize(
    ("code", "plant"), [(code, plant) for code, plants in PLANTS.items() for plant in plants]
)
def test_a_fault_in_one_row_is_found_there_and_nothing_else_is(tmp_path, code, plant):
    rows = sound_rows()
    rows[2] = plant(*rows[2].values())
    assert faults(write_jsonl(tmp_path / "rows.jsonl", rows)) == {code: [3]}


def test_shifted_labels_are_found(tmp_path):
    rows = [row(ids, [*labels[1:], -100]) for ids, labels in map(dict.values, sound_rows())]
    assert faults(write_jsonl(tmp_path / "rows.jsonl", rows)) == {"labels_differ": [1, 2, 3]}


def test_padding_is_known_by_the_mask_whatever_its_id(tmp_path):
    rows = [
        row([*ids, 99], [*labels, 99 if n == 1 else -100], attention_mask=[1] * len(ids) + [0])
        for n, (ids, labels) in enumerate(map(dict.values, sound_rows()))
    ]
    assert faults(write_jsonl(tmp_path / "rows.jsonl", rows)) == {"trained_padding": [2]}


def test_rows_with_no_labels_train_their_prompts(tmp_path):
    data = write_jsonl(tmp_path / "rows.jsonl", [{"input_ids": sound_rows()[0]["input_ids"]}])
    assert faults(data) == {"trained_prompt": [1]}
    assert faults(data, train_on="all") == {}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (lambda n: {"seq_lengths": [n, n]}, []),
        (lambda n: {"position_ids": [*range(n)] * 2}, []),
        (lambda n: {"attention_mask": [1] * n + [2] * n}, []),
        (lambda n: {"attention_mask": [1] * 2 * n}, ["no_boundaries"]),
        (lambda n: {"position_ids": [*range(2 * n)]}, ["no_boundaries"]),
        (lambda n: {"seq_lengths": [n, n + 1]}, ["lengths_differ"]),
        (
            lambda n: {"position_ids": [*range(n)] * 2, "attention_mask": [1] * 2 * n},
            ["boundaries_unmasked"],
        ),
    ],
)
def test_packed_rows_need_boundaries_that_a_model_will_see(tmp_path, columns, expected):
    ids, labels = sound_rows()[0].values()
    data = write_jsonl(tmp_path / "rows.jsonl", [row(ids * 2, labels * 2, **columns(len(ids)))])
    assert list(faults(data)) == expected


def test_packing_is_seen_by_system_messages_where_there_is_no_bos(tmp_path):
    model = shutil.copytree(TINY_MODEL, tmp_path / "model")
    config = json.loads((model / "tokenizer_config.json").read_text()) | {"bos_token": None}
    (model / "tokenizer_config.json").write_text(json.dumps(config))
    rows = sound_rows(tokenmill.ChatTokenizer(model))
    rows[1] = {name: values * 2 for name, values in rows[1].items()}
    assert faults(write_jsonl(tmp_path / "rows.jsonl", rows), model=model) == {"no_boundaries": [2]}


@pytest.mark.parametrize("template", ["alpaca", "vicuna", "llama2"])
def test_prompts_are_found_under_templates_of_plain_text(tmp_path, template):
    rows = sound_rows(tokenmill.ChatTokenizer(TINY_MODEL, template=template))
    rows[3]["labels"] = rows[3]["input_ids"]
    data = write_jsonl(tmp_path / "rows.jsonl", rows)
    assert faults(data, template=template) == {"trained_prompt": [4]}
    [note] = tokenmill.check(built=data, model=TINY_MODEL).notes
    assert "prompts were not checked" in note


def save_to_disk(rows, path):
    datasets = pytest.importorskip("datasets")
    splits = {"test": sound_rows(), "train": rows}
    saved = datasets.DatasetDict({k: datasets.Dataset.from_list(v) for k, v in splits.items()})
    saved.save_to_disk(path)
    return path


def save_parquet(rows, path):
    path.mkdir()
    parquet.write_table(pa.Table.from_pylist(rows), path / "part.parquet", row_group_size=2)
    return path


def keep_in_memory(rows, path):
    return rows


def save_json(rows, path):
    path.with_suffix(".json").write_text(json.dumps(rows))
    return path.with_suffix(".json")


@pytest.mark.parametrize("save", [save_to_disk, save_parquet, save_json, keep_in_memory])
def test_other_tools_formats_are_read(tmp_path, save, monkeypatch):
    monkeypatch.setattr("tokenmill._inspect.audit.reading._BATCH_TOKENS", 100)
    rows = [row | {"id": "text"} for row in sound_rows()]
    rows[4]["labels"] = rows[4]["input_ids"]
    assert faults(save(rows, tmp_path / "data")) == {"trained_prompt": [5]}


def test_a_packed_output_of_ours_that_lost_its_boundaries_is_found(tmp_path):
    rows, out = [chat(f"Question {n}?", "Yes.") for n in range(4)], tmp_path / "out"
    tokenmill.build(rows, model=TINY_MODEL, max_length=256, pack=True, format="parquet", output=out)
    [shard] = (out / "train").iterdir()
    parquet.write_table(parquet.read_table(shard).drop_columns("seq_lengths"), shard)
    assert faults(out) == {"no_boundaries": [1]}


def test_a_sample_audits_the_first_rows(tmp_path):
    data = write_jsonl(tmp_path / "rows.jsonl", [*sound_rows(), row([BOS], [-100])])
    audit = tokenmill.check(built=data, model=TINY_MODEL, sample=5)
    assert (audit.rows_read, audit.warnings) == (5, [])
    assert audit.tokens == len([*chain.from_iterable(r["input_ids"] for r in sound_rows())])


def test_the_command_shows_the_faulty_sample_and_fails_if_strict(tmp_path):
    rows = sound_rows()
    rows[1]["labels"] = rows[1]["input_ids"]
    write_jsonl(tmp_path / "rows.jsonl", rows)
    options = ["--built", "rows.jsonl", "--model", TINY_MODEL, "--strict", "--report", "audit.html"]
    command = [sys.executable, "-m", "tokenmill", "check", *options]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert ran.returncode == 1
    assert "The first with trained_prompt  rows.jsonl:2" in ran.stdout
    assert "warning: [trained_prompt] 1 row: a user or system message is trained" in ran.stderr
    assert "Question 2?" in (tmp_path / "audit.html").read_text()


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([chat("Hi", "Hello.")], "has no input_ids, only messages"),
        ([row([1], [1]), "{broken"], "rows.jsonl:2: "),
        ([row([1], [1]), row([1], None)], "rows.jsonl:2: labels is not a list"),
        ([row([[1]], [1])], "input_ids is not a list of whole numbers"),
        ([row(["1"], [1])], "input_ids is not a list of whole numbers"),
        ([row([1], [1.5])], "labels is not a list of whole numbers"),
        ([""], "has no rows"),
    ],
)
def test_data_that_is_not_tokenized_gets_a_plain_error(tmp_path, rows, words):
    with pytest.raises(tokenmill.TokenmillError, match=words):
        faults(write_jsonl(tmp_path / "rows.jsonl", rows))


@pytest.mark.parametrize("ids", [[1, None], None, "text", ["1"], [1.0]])
def test_a_table_of_other_things_gets_a_plain_error(tmp_path, ids):
    with pytest.raises(tokenmill.TokenmillError, match="input_ids is not a list of whole numbers"):
        faults(save_parquet([{"input_ids": ids}], tmp_path / "data"))


def test_an_arrow_stream_that_was_cut_between_batches_is_not_taken_for_whole(tmp_path):
    batch = pa.record_batch({"input_ids": [[5, 6, 7]]})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
        first_ends = sink.tell()
        writer.write_batch(batch)
    (tmp_path / "cut.arrow").write_bytes(sink.getvalue()[:first_ends])
    with pytest.raises(tokenmill.TokenmillError, match="cut off"):
        tokenmill.check(built=tmp_path / "cut.arrow", model=TINY_MODEL)
