import pytest

import tokenmill
from support.command import command  # noqa: F401
from support.tiny import (
    TINY_MODEL,
    chat,
    read_dropped,
    read_dropped_answers,
    read_rows,
    write_jsonl,
)

SOUND = [chat("Tide?", "High."), chat("Wind?", "West.")]
ROWS = [
    SOUND[0],
    chat("Rain?", "", "Snow?", ""),
    chat("Fog?", "#N/A"),
    chat("Hail?", "#N/A", "Sleet?", ""),
    SOUND[1],
]


def test_bad_answers_are_counted_and_listed_with_no_warning(built):
    report, output = built(ROWS, strict=True)
    assert report.answers.untrained == {"empty_answer": 3, "error_value": 2}
    listed = [(answer["line"], answer["message"]) for answer in read_dropped_answers(output)]
    assert listed == [(2, 2), (2, 4), (3, 2), (4, 2), (4, 4)]


def test_dropped_rows_are_listed(built):
    _, output = built(ROWS, drop="error_value", allow="empty_answer")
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
    report, _ = built([*SOUND, chat("Tide? " * 200, "High.<|eot_id|>")], max_length=64)
    assert [warning.code for warning in report.warnings] == ["too_long"]


def test_a_code_cannot_be_both_dropped_and_allowed():
    with pytest.raises(tokenmill.TokenmillError, match="both dropped and allowed"):
        tokenmill.Recipe(drop="error_value", allow="error_value")


def test_an_unknown_code_is_refused_with_the_list():
    with pytest.raises(tokenmill.TokenmillError, match="drop cannot be 'empty'") as error:
        tokenmill.Recipe(drop=["error_value", "empty"])
    assert "empty_answer, looping_answer, " in error.value.remedy


def test_the_cache_tells_drops_apart_but_not_their_order(encoded, tmp_path):
    data = write_jsonl(tmp_path / "rows.jsonl", ROWS)
    drops = [[], ["error_value"], ["error_value", "empty_answer"], ["empty_answer", "error_value"]]
    assert [encoded(data, drop=drop) for drop in drops] == [1, 1, 1, 0]
