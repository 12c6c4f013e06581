import random

import pytest

from tokenmill._base.errors import TokenmillError

TEXT = "\ufeffOne\r\n  two\u2028too\r\n \r\n\r\n[Three]\r\n"


@pytest.mark.parametrize("block_bytes", [1, 5, None])
@pytest.mark.parametrize(
    ("unit", "texts", "lines"),
    [
        ("line", ["One", "  two\u2028too", "[Three]"], [1, 2, 5]),
        ("paragraph", ["One\n  two\u2028too", "[Three]"], [1, 5]),
        ("file", ["One\n  two\u2028too\n \n\n[Three]\n"], [1]),
    ],
)
def test_the_unit_decides_what_a_row_is(read_saved, unit, texts, lines, block_bytes):
    rows = read_saved("a.txt", TEXT, text_unit=unit, block_bytes=block_bytes)
    assert (rows.values, rows.lines) == ([{"text": text} for text in texts], lines)


def test_a_line_that_is_not_utf8_is_invalid(read_saved):
    rows = read_saved("a.txt", b"one\ntw\xf6\nthree")
    assert (rows.lines, [line for line, _ in rows.invalid]) == ([1, 3], [2])


@pytest.mark.parametrize("first", ["[Enter a ghost]", "Question, answer, and so on", "a\0"])
def test_prose_is_not_taken_for_json_or_a_table(read_saved, first):
    assert read_saved("a.txt", f"{first}\nmore\n").values == [{"text": first}, {"text": "more"}]


def test_the_file_type_can_be_given(read_saved):
    assert read_saved("a.txt", '{"a": 1}\n', file_type="text").values == [{"text": '{"a": 1}'}]


@pytest.mark.parametrize("data", [random.Random(0).randbytes(5000), b"%PDF-1.7\nstream"], ids=len)
def test_binary_data_is_not_read_as_text(read_saved, data):
    with pytest.raises(TokenmillError, match="of a type that cannot be read"):
        read_saved("a.txt", data)


PROSE = "Chapter 1\nShe wrote:\nquestion\tanswer\none\ttwo\n"
NOTES = "# Notes\n| Question | Answer |\n|---|---|\n| Sky? | Blue |\n"


@pytest.mark.parametrize(
    ("name", "text"), [("a.txt", PROSE), ("a.md", PROSE), ("a.md", NOTES), ("notes", NOTES)]
)
def test_prose_with_a_table_in_it_is_prose(read_saved, name, text):
    assert [row["text"] for row in read_saved(name, text).values] == text.splitlines()


@pytest.mark.parametrize("text", [PROSE, "question,answer\nq,a\n", '{"a": 1}\n{"a": 2}\n'])
def test_a_text_unit_means_text(read_saved, text):
    rows = read_saved("a.txt", text, text_unit="file")
    assert (rows.values, rows.concerns) == ([{"text": text}], [])


def test_a_text_unit_spares_the_json_files_beside_the_text(read_saved):
    assert read_saved("a.jsonl", '{"text": "a"}\n', text_unit="file").values == [{"text": "a"}]
