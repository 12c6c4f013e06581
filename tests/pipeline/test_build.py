"""A build from end to end: accounting, the length limit, errors and repeatability."""

import copy
import gzip
import json
import subprocess
import sys

import datasets
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tokenmill
from support.real_models import model_folder
from support.small_parts import ON_PROCESSES
from support.tiny import (
    TINY_MODEL,
    chat,
    files_of,
    read_dropped,
    read_origins,
    read_rows,
    turns,
    write_jsonl,
)

CHATS = [chat(f"question {n}", "answer " * (n % 9 + 1)) for n in range(200)]
ONE = tokenmill.ChatTokenizer(TINY_MODEL)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("tokenmill._input.formats.blocks.BLOCK_BYTES", 1000)
    monkeypatch.setattr("tokenmill._pipeline.write.shards.SHARD_TOKENS", 2000)


def test_datasets_loads_the_output_in_the_order_of_the_input(built, small_blocks):
    report, output = built(CHATS)
    loaded = datasets.load_from_disk(output)
    samples = [ONE.encode(row["messages"])[0] for row in CHATS]
    assert list(loaded) == ["train"]
    assert len(loaded["train"].cache_files) > 1
    assert loaded["train"].to_list() == [
        {"input_ids": s.input_ids, "labels": s.labels} for s in samples
    ]
    assert report.tokens == sum(len(sample.input_ids) for sample in samples)
    assert report.trained_tokens == sum(n != -100 for sample in samples for n in sample.labels)
    assert [(origin["row"], origin["line"]) for origin in read_origins(output)] == [
        (n, n + 1) for n in range(200)
    ]
    assert json.loads((output / "report.json").read_text()) == report.to_dict()


def test_the_fingerprint_follows_the_content(built):
    def fingerprint(rows, **settings):
        return datasets.load_from_disk(built(rows, **settings)[1])["train"]._fingerprint

    same = {fingerprint(CHATS[:3]), fingerprint(CHATS[:3], max_length=999)}
    others = [
        fingerprint(CHATS[1:4]),
        fingerprint(CHATS[:3], train_on="all"),
        fingerprint(CHATS[2::-1]),
    ]
    assert len(same) == 1
    assert len({*same, *others}) == 4


KINDS = {
    "kept": lambda n: json.dumps(chat(f"q{n}", "a")),
    "blank": lambda n: " ",
    "invalid": lambda n: '{"messages": [{"role": "user"',
    "too_long": lambda n: json.dumps(chat("long " * 99, "a")),
    "nothing_to_train": lambda n: json.dumps(chat(f"q{n}")),
}


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(list(KINDS)), max_size=60), st.booleans())
def test_every_row_is_kept_or_dropped_with_its_true_line(
    built, small_blocks, tmp_path, kinds, zipped
):
    kinds = ["kept", *kinds]
    data = write_jsonl(tmp_path / "rows.jsonl", [KINDS[kind](n) for n, kind in enumerate(kinds)])
    if zipped:
        data.write_bytes(gzip.compress(data.read_bytes()))
    report, output = built(data, max_length=40, max_invalid=1)
    fates = {origin["line"]: "kept" for origin in read_origins(output)}
    fates |= {row["line"]: row["reason"] for row in read_dropped(output)}
    assert fates == {n: kind for n, kind in enumerate(kinds, 1) if kind != "blank"}
    assert (report.rows_read, report.rows_kept) == (len(fates), kinds.count("kept"))
    assert report.rows_dropped == sum(report.dropped.values()) == len(read_dropped(output))


def test_too_many_invalid_rows_stop_the_build_and_show_the_first(built, tmp_path):
    rows = [*CHATS[:99], "{broken"]
    assert built(rows)[0].dropped == {"invalid": 1}
    with pytest.raises(
        tokenmill.TokenmillError, match=r"(?s)2 of 101 rows.*data.jsonl:100: .*--max-invalid 0.02"
    ):
        built([*rows, "{broken"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.jsonl", "out0"]


def test_a_file_of_blank_lines_has_nothing_to_train(built):
    with pytest.raises(tokenmill.TokenmillError, match="has no rows"):
        built(["", " "])


def test_the_bytes_are_the_same_for_any_workers(built, small_blocks, tmp_path, monkeypatch):
    data = write_jsonl(tmp_path / "rows.jsonl", [*CHATS, "{broken", chat("a<|pad|>", "b")])
    options = {"pack": True, "max_length": 64, "validation": 0.1}

    def data_files(**more):
        files = files_of(built(data, **options, **more)[1])
        return {name: content for name, content in files.items() if not name.startswith("report")}

    alone = data_files(workers=1)
    assert data_files(workers=2) == alone
    assert data_files(workers=5) == alone
    for name, value in ON_PROCESSES.items():
        monkeypatch.setattr(name, value)
    assert data_files(workers=2) == alone


def test_the_stored_recipe_builds_the_same_data_from_anywhere(tmp_path, monkeypatch):
    write_jsonl(tmp_path / "rows.jsonl", CHATS)
    monkeypatch.chdir(tmp_path)
    options = {"pack": True, "max_length": 64, "system": "yes: no", "seed": 3}
    tokenmill.build("rows.jsonl", model=TINY_MODEL, output="first", **options)
    monkeypatch.chdir(tmp_path / "first" / "train")
    tokenmill.build(recipe="../recipe.yaml", output=tmp_path / "second")
    assert files_of(tmp_path / "second" / "train") == files_of(tmp_path / "first" / "train")


def test_rows_from_python_are_left_unchanged_and_nothing_is_printed(tmp_path, capfd):
    rows = [{"messages": turns("a", [{"type": "text", "text": "b"}]), "tools": [{"name": "f"}]}]
    before = copy.deepcopy(rows)
    tokenmill.build(rows, model=TINY_MODEL, output=tmp_path / "out", system="s")
    assert rows == before
    assert capfd.readouterr() == ("", "")


def test_a_script_with_no_main_guard_runs_once_and_needs_no_heavy_library(tmp_path):
    write_jsonl(tmp_path / "rows.jsonl", CHATS)
    (tmp_path / "script.py").write_text(
        "import sys, tokenmill, tokenmill._pipeline.workers as workers\n"
        "workers._SMALLEST_SHARED = workers._BYTES_TO_START = 1\n"
        "print('started')\n"
        f"model = {str(TINY_MODEL)!r}\n"
        "tokenmill.build('rows.jsonl', model=model, output='out', workers=2, verify=True)\n"
        "watched = {'loky', 'torch', 'transformers', 'datasets', 'pandas'}\n"
        "print(sorted(watched & set(sys.modules)))\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("started\n['loky']\n", "")


def test_strict_fails_on_a_warning_about_the_data_and_on_an_invalid_row(built):
    with pytest.raises(tokenmill.TokenmillError, match=r"(?s)--strict.*another model's turn"):
        built([chat("a", "b<|eot_id|>")], strict=True)
    with pytest.raises(tokenmill.TokenmillError, match=r"(?s)1 invalid row.*data.jsonl:2: "):
        built([chat("a", "b"), "{"], max_invalid=1, strict=True)


def test_strict_passes_clean_chats_under_qwen3_and_what_was_handled(built):
    rows = [chat("a", "b", "c", "d"), chat("e<|im_end|>", "f"), chat("g", "", "h", "i")] * 2
    report, _ = built(rows, model=model_folder("qwen3"), strict=True)
    assert [note.code for note in report.notes] == ["history_differs"]


def test_the_worst_warning_comes_first(built):
    rows = [chat(f"{n}", "b") | {"context": "Some text."} for n in range(9)]
    report, _ = built([*rows, chat("a", "b<|eot_id|>")])
    codes = [warning.code for warning in report.warnings]
    assert codes == ["foreign_markers", "unused_column"]


LONG = turns("first", "one two three four five six", "second", "seven", "third", "eight")
[WHOLE] = ONE.encode(LONG)


def test_losing_much_to_the_limit_is_a_warning_that_names_the_choices(built):
    report, _ = built([{"messages": LONG}, chat("a", "b")], max_length=30, overflow="drop")
    [message] = [warning.message for warning in report.warnings if warning.code == "too_long"]
    assert f"({len(WHOLE.input_ids)} keeps all)" in message
    assert "--overflow window, turns, cut or split" in message


def test_cut_ends_at_the_limit_and_invents_no_stop_token(built):
    report, output = built(
        [{"messages": LONG}, chat("long " * 30, "a")], max_length=20, overflow="cut"
    )
    assert read_rows(output) == [{"input_ids": WHOLE.input_ids[:20], "labels": WHOLE.labels[:20]}]
    assert (report.rows_shortened, report.dropped) == (1, {"nothing_to_train": 1})


@pytest.mark.parametrize("limit", range(20, 260, 17))
def test_turns_keeps_the_longest_start_that_fits(limit):
    messages = turns(*(f"text {n}" for n in range(24)))
    starts = [ONE.encode(messages[:end]) for end in range(2, 25, 2)]
    fitting = [[], *(samples for samples in starts if len(samples[0].input_ids) <= limit)]
    assert (
        tokenmill.ChatTokenizer(TINY_MODEL, max_length=limit, overflow="turns").encode(messages)
        == fitting[-1]
    )


def test_turns_drops_a_chat_whose_last_answer_alone_is_trained(built):
    report, _ = built(
        [{"messages": LONG}, chat("a", "b")], max_length=40, overflow="turns", train_on="last"
    )
    assert report.dropped == {"too_long": 1}


def test_a_long_text_is_split_with_nothing_lost(built):
    text = [{"text": "The chain slips when I climb a hill. " * 9}]
    [whole], (report, output) = read_rows(built(text)[1]), built(text, max_length=16)
    pieces = read_rows(output)
    assert [n for piece in pieces for n in piece["labels"]] == whole["input_ids"]
    assert {len(piece["input_ids"]) for piece in pieces[:-1]} == {16}
    assert (report.rows_kept, report.rows_shortened, report.samples) == (1, 0, len(pieces))


def test_splitting_a_chat_loses_no_trained_token(built):
    pieces = read_rows(built([{"messages": LONG}], max_length=5, overflow="split")[1])
    assert [n for piece in pieces for n in piece["labels"] if n != -100] == [
        n for n in WHOLE.labels if n != -100
    ]
    assert all(set(piece["labels"]) != {-100} for piece in pieces)


def test_overflow_error_names_the_row(built):
    with pytest.raises(
        tokenmill.TokenmillError, match=r"data.jsonl:2: it has \d+ tokens, and the limit is 30"
    ):
        built([chat("a", "b"), {"messages": LONG}], max_length=30, overflow="error")


def test_left_padding_is_untrained_masked_and_not_counted(built):
    report, output = built([chat("a", "b")], max_length=20, pad="left", trainer="transformers")
    [sample], [row] = ONE.encode(turns("a", "b")), read_rows(output)
    room = 20 - len(sample.input_ids)
    assert row["input_ids"] == [1] * room + sample.input_ids
    assert row["labels"] == [-100] * room + sample.labels
    assert row["attention_mask"] == [0] * room + [1] * len(sample.input_ids)
    assert (report.tokens, report.fill) == (20 - room, (20 - room) / 20)


def test_chat_tokenizer_maps_a_dataset_in_several_processes():
    dataset = datasets.Dataset.from_list([*CHATS[:6], chat("no answer")])
    mapped = dataset.map(ONE, batched=True, remove_columns=dataset.column_names, num_proc=2)
    assert mapped["labels"][:] == [ONE.encode(row["messages"])[0].labels for row in CHATS[:6]]


def test_a_datasets_other_columns_follow_their_rows():
    import datasets

    rows = [{"messages": LONG, "id": "split"}, {"messages": turns("Alone?"), "id": "dropped"}]
    encoder = tokenmill.ChatTokenizer(
        TINY_MODEL, max_length=len(WHOLE.input_ids) - 5, overflow="split"
    )
    dataset = datasets.Dataset.from_list(rows)
    assert list(dataset.map(encoder, batched=True)["id"]) == ["split", "split"]
    assert encoder(dataset[:])["id"] == ["split", "split"]
    alone = dataset.map(encoder, batched=True, remove_columns=dataset.column_names)
    assert alone.column_names == ["input_ids", "labels"]
