"""--keep-column, read back with `datasets`."""

import json

import datasets
import pytest

from support.tiny import chat, read_origins, read_rows
from tokenmill import TokenmillError
from tokenmill._inspect.show import BuiltFolder

FORMATS = ["arrow", "parquet", "jsonl"]


def rows_with(values, name="id"):
    return [chat(f"Question {n}?", "Yes.") | {name: value} for n, value in enumerate(values)]


def loaded(report, tmp_path, monkeypatch):
    """By the printed line, short of its removing the kept columns."""
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets-cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    [line] = [line for line in report.trainer_settings if line.startswith("data = ")]
    return eval(line.removeprefix("data = ").partition(".remove_columns")[0])["train"]


def codes(report):
    return [warning.code for warning in report.warnings]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("packed", [False, True])
def test_each_sample_has_its_rows_values(built, tmp_path, monkeypatch, format, packed):
    columns = {
        "id": [None, "2024-01-01", "é\u202e", "", "x"] * 4,
        "count": [0, -1, 2**62, None, 7] * 4,
        "reward": [1, 0.5, 0, None, -2] * 4,
        "passed": [True, False, None, True, True] * 4,
        "tags": [[], ["a"], None, ["b", None], ["c"]] * 4,
        "steps": [[1, 2], [], [3], [2**40], [4, None]] * 4,
    }
    rows = [
        row | {n: v[at] for n, v in columns.items()} for at, row in enumerate(rows_with(range(20)))
    ]
    layout = {"pack": True, "max_length": 128, "pad": "left"} if packed else {"shuffle": True}
    report, output = built(rows, keep_column=list(columns), format=format, **layout)

    data, origins = loaded(report, tmp_path, monkeypatch), read_origins(output)
    assert (len(data) < len(rows)) == packed
    for name, values in columns.items():
        cells = [value for row in data[name] for value in row] if packed else list(data[name])
        assert cells == [values[origin["line"] - 1] for origin in origins]
    assert list(report.kept_columns.values()) == [
        *("string", "int64", "float64", "bool", "list<string>", "list<int64>")
    ]
    assert set(codes(report)) == {"kept_column_missing"}
    folder = BuiltFolder(str(output))
    shown = [s.kept for n in range(len(data)) for s in folder.row("train", n).segments if s.number]
    assert shown == [{n: v[origin["line"] - 1] for n, v in columns.items()} for origin in origins]


@pytest.mark.parametrize(
    ("values", "is_mixed"),
    [
        ([7, "7"], True),
        ([True, 1], True),
        ([2**53 + 1, 0.5], True),
        ([[1], ["a"]], True),
        ([{"a": 1}, {"b": [2]}], False),
        ([10**30, 10**31], False),
        ([[[1]], [[2, 3]]], False),
    ],
)
def test_what_no_type_holds_exactly_is_json_text(built, values, is_mixed):
    report, output = built(rows_with(values), keep_column="id")
    assert repr([json.loads(row["id"]) for row in read_rows(output)]) == repr(values)
    assert codes(report) == ["kept_column_mixed"] * is_mixed


def test_a_path_is_followed_and_renamed_and_its_column_counts_as_used(built):
    rows = [row | {"notes": "Some words. " * 20} for row in rows_with([{"a": [5]}], "meta")]
    assert "unused_column" in codes(built(rows)[0])
    report, output = built(rows, keep_column=["first=meta.a.0", "notes"])
    assert (read_rows(output)[0]["first"], codes(report)) == (5, [])


def test_every_piece_of_a_row_has_its_value(built):
    rows = [{"text": "word " * 40, "id": "long"}, {"text": "short", "id": "short"}]
    _, output = built(rows, keep_column="id", max_length=16)
    *pieces, last = (row["id"] for row in read_rows(output))
    assert (len(pieces) > 1, set(pieces), last) == (True, {"long"}, "short")
    _, output = built(rows, keep_column="id", max_length=16, pack=True, overflow="wrap")
    assert all(len(row["id"]) == len(row["seq_lengths"]) for row in read_rows(output))


def test_a_kept_column_changes_neither_duplicates_nor_what_a_cache_gives(built, tmp_path):
    rows = [chat("a", "b") | {"id": n, "other": -n} for n in (1, 2)]
    settings = {"dedupe": True, "cache": tmp_path / "cache"}
    built(rows, **settings)
    for name, value in [("id", 1), ("other", -1), ("id", 1)]:
        assert [row[name] for row in read_rows(built(rows, keep_column=name, **settings)[1])] == [
            value
        ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keep_column": "idd"}, 'has a value for "idd"'),
        ({"keep_column": "tokens"}, "--keep-column source_tokens=tokens"),
        ({"keep_column": "id="}, "Write NAME, or NEW=NAME"),
        ({"keep_column": ["a=id", "a=b"]}, 'two columns the name "a"'),
        ({"keep_column": "id", "trainer": "megatron"}, "its files hold only tokens"),
        ({"keep_column": "id", "trainer": "llamafactory"}, "choose another --trainer"),
    ],
)
def test_what_cannot_be_kept_is_refused(built, settings, message):
    with pytest.raises(TokenmillError, match=message):
        built(rows_with([1]), **settings)
