import gzip
import io
import json
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.tiny import read_dropped
from tokenmill._base.errors import TokenmillError
from tokenmill._config.reading import Reading
from tokenmill._input import find, list_source


@pytest.fixture
def names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (
        *("b.jsonl", "a.csv", "inner/c.json.gz", "inner/part-0.gz", "x[1].jsonl"),
        *(".hidden.jsonl", ".git/d.json", "README.md", "LICENSE.txt", "~$a.xlsx", "run.log"),
        *("dataset_info.json", "out/report.json", "out/recipe.yaml", "out/train/e.jsonl"),
    ):
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text("{}")
    return lambda data: [file.name for file in find(data, Reading())]


@pytest.mark.parametrize("given", ["data", "data/", Path("data"), "data/*", "data/**", "data/**/*"])
def test_a_folder_is_its_data_files_in_order(names, given):
    expected = ["a.csv", "b.jsonl", "inner/c.json.gz", "inner/part-0.gz", "x[1].jsonl"]
    assert names(given) == [f"data/{name}" for name in expected]


def test_a_glob_with_a_suffix_means_just_that(names):
    assert names("data/*.log") == ["data/run.log"]


def test_a_path_that_exists_is_never_a_glob(names):
    assert names("data/x[1].jsonl") == ["data/x[1].jsonl"]


def test_a_link_back_to_a_folder_repeats_nothing(names):
    before = names("data")
    Path("data/inner/loop").symlink_to("..")
    assert names("data") == before


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("absent.jsonl", "absent.jsonl: no such file"),
        ("", "no such file"),
        ("data/*.parquet", "no data files"),
        ("data/out", "output of a build"),
        ("empty.jsonl", "the file is empty"),
        ("nowhere://a.jsonl", "Protocol not known"),
        ([], "no rows"),
        (3, "type int"),
    ],
)
def test_missing_data_is_a_clear_error(names, given, message):
    Path("empty.jsonl").touch()
    with pytest.raises(TokenmillError, match=message):
        names(given)


def test_standard_input_may_be_compressed(read_all, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"q,a\n1,2\n"))))
    assert read_all("-").values == [{"q": "1", "a": "2"}]


def test_a_named_pipe_is_read_once(read_all, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=['{"a": 1}\n'], daemon=True).start()
    assert read_all(pipe).values == [{"a": 1}]


def test_rows_from_python_are_copied_as_they_come(read_all):
    def one_dict_reused():
        row = {"unread": object()}
        for number in np.arange(3):
            row["n"] = number
            yield row

    assert [row["n"] for row in read_all(one_dict_reused(), block_bytes=20).values] == [0, 1, 2]


def test_a_row_from_python_that_is_not_plain_is_invalid(read_all):
    endless = {}
    endless["self"] = endless
    rows = read_all([{"text": "\ud83d"}, endless, {"text": "fine"}])
    assert (rows.lines, [line for line, _ in rows.invalid]) == ([3], [1, 2])


def test_a_data_frame_is_its_rows(read_all):
    assert read_all(pd.DataFrame({"a": ["x", 2]})).values == [{"a": "x"}, {"a": 2}]


@pytest.fixture
def described(tmp_path):
    (tmp_path / "rows.json").write_text("[{}]")

    def described(entry, name="mine", **settings):
        (tmp_path / "dataset_info.json").write_text(json.dumps({"mine": entry}))
        [file] = find(name, Reading(dataset_info=str(tmp_path / "dataset_info.json"), **settings))
        assert file.local_path == tmp_path / "rows.json"
        return file.reading.schema, file.reading.column, file.reading.role

    return described


def test_dataset_info_gives_the_file_and_its_settings(described):
    rows = {"file_name": "rows.json"}
    assert described(rows) == ("alpaca", {}, {})
    assert described(rows | {"columns": {"prompt": "body"}}) == ("text", {"text": "body"}, {})
    assert described(
        rows | {"columns": {"prompt": "Q", "response": "A"}}, column={"output": "B"}
    ) == (
        "alpaca",
        {"instruction": "Q", "output": "B"},
        {},
    )
    tags = {"role_tag": "who", "content_tag": "said", "assistant_tag": "agent"}
    assert described(
        rows | {"formatting": "sharegpt", "columns": {"messages": "log"}, "tags": tags}
    ) == (
        "sharegpt",
        {"messages": "log", "role": "who", "content": "said"},
        {"agent": "assistant"},
    )


@pytest.mark.parametrize(
    ("entry", "name", "message"),
    [
        ({}, "mien", 'Did you mean "mine"'),
        ({"hf_hub_url": "a/b"}, "mine", "Hub id, a/b"),
        ({"file_name": "rows.json", "num_samples": 5}, "mine", "num_samples"),
        ({"file_name": 3}, "mine", "file_name"),
    ],
)
def test_an_entry_that_cannot_be_followed_is_refused(described, entry, name, message):
    with pytest.raises(TokenmillError, match=message):
        described(entry, name)


@pytest.mark.parametrize("given", ["data/**/*.jsonl", "**/*.jsonl", "data/*/*/*.jsonl", "data/*/*"])
def test_a_glob_never_reaches_into_an_earlier_output(names, given):
    Path("data/out/dropped.jsonl").write_text("{}")
    Path("data/inner/deep").mkdir()
    Path("data/inner/deep/f.jsonl").write_text("{}")
    assert "data/inner/deep/f.jsonl" in names(given)
    assert not [name for name in names(given) if "out/" in name]


def test_a_glob_may_name_an_outputs_folder_outright(names):
    assert names("data/out/train/*.jsonl") == ["data/out/train/e.jsonl"]


def test_every_file_of_a_folder_is_read_or_counted(names):
    files, left_out = list_source("data", Reading())
    assert len(files) == 5
    counts = {each.reason: each.files for each in left_out}
    assert counts == {"hidden": 3, "not a data file": 4, "an earlier output": 1}


def test_a_file_name_that_is_not_utf8_is_read_and_reported(built, tmp_path):
    (folder := tmp_path / "caf\udce9").mkdir()
    (folder / "r\udce9.jsonl").write_text('{"text": "a"}\n{"text": ""}\n')
    (folder / "r\udce9.log").touch()
    report, output = built(folder)
    [dropped] = read_dropped(output)
    assert report.rows_kept == 1 and dropped["file"].endswith("r\\udce9.jsonl")
