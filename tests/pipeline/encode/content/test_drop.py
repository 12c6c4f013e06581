import pytest

import tokenmill
from support.command import command  # noqa: F401
from support.tiny import TINY_MODEL, chat, read_dropped, read_rows, write_jsonl

SOUND = [chat("Tide?", "High."), chat("Wind?", "West.")]
ROWS = [
    SOUND[0],
    chat("Rain?", "", "Snow?", ""),
    chat("Fog?", "#N/A"),
    chat("Hail?", "#N/A", "Sleet?", ""),
    SOUND[1],
]


def counts(report):
    return {w.code: (w.count, [int(place[-1]) for place in w.first]) for w in report.warnings}


def test_warnings_count_rows_and_are_only_advice(built):
    report, _ = built(ROWS, strict=True)
    assert counts(report) == {"empty_answer": (2, [2, 4]), "error_value": (2, [3, 4])}


def test_dropped_rows_are_listed_and_no_longer_warned_of(built):
    report, output = built(ROWS, drop="error_value")
    assert counts(report) == {"empty_answer": (1, [2])}
    assert [(row["line"], row["reason"], row["detail"]) for row in read_dropped(output)] == [
        (3, "error_value", 'message 2 is "#N/A"'),
        (4, "error_value", 'message 2 is "#N/A"'),
    ]


def test_the_output_is_that_of_the_data_without_those_rows(built, command, tmp_path):  # noqa: F811
    write_jsonl(tmp_path / "rows.jsonl", ROWS)
    drops = ["--drop", "error_value", "--drop", "empty_answer"]
    ran = command("build", "rows.jsonl", "--model", TINY_MODEL, "-o", "kept", *drops)
    assert ran.status == 0 and "3 dropped" in ran.out + ran.err
    assert read_rows(tmp_path / "kept") == read_rows(built(SOUND)[1])


def test_a_row_that_is_too_long_is_not_warned_of(built):
    report, _ = built([*SOUND, chat("Tide? " * 200, "")], max_length=64)
    assert report.dropped == {"too_long": 1} and "empty_answer" not in counts(report)


def test_an_unknown_code_is_refused_with_the_list():
    with pytest.raises(tokenmill.TokenmillError, match="drop cannot be 'empty'") as error:
        tokenmill.Recipe(drop=["error_value", "empty"])
    assert "empty_answer, looping_answer, " in error.value.remedy


def test_the_cache_tells_drops_apart_but_not_their_order(encoded, tmp_path):
    data = write_jsonl(tmp_path / "rows.jsonl", ROWS)
    drops = [[], ["error_value"], ["error_value", "empty_answer"], ["empty_answer", "error_value"]]
    assert [encoded(data, drop=drop) for drop in drops] == [1, 1, 1, 0]
