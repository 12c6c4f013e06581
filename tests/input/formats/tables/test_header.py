"""Which line is the header, and what becomes of the lines that are not rows."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st


def codes(rows):
    return [(concern.code, line) for concern, line in rows.concerns]


words = st.sampled_from(["user", "assistant", "system", "id", "Hello there", "a | input | output"])


@given(st.lists(st.tuples(words, words, words), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_no_row_of_data_is_taken_for_the_header(read_saved, rows, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("text", "by", "to"), *rows])
    got = read_saved("a.csv", text.getvalue())
    assert [(row["text"], row["by"], row["to"]) for row in got.values] == rows


@pytest.mark.parametrize("header", ["Frage,von,an", ",von,an"])
def test_an_unknown_header_is_still_the_header(read_saved, header):
    assert read_saved("a.csv", f"{header}\nHallo,user,assistant\n").lines == [2]


@pytest.mark.parametrize("table_rows", [1, 40])
def test_a_table_inside_a_cell_does_not_set_the_delimiter(read_saved, table_rows):
    table = "| id | input | output |\n|---|---|---|" + "\n| 1 | a | b |" * table_rows
    rows = read_saved("a.csv", f'text,by\nq1,a1\nMake a table,"{table}"\nq3,a3\n')
    assert [row["by"] for row in rows.values] == ["a1", table, "a3"]


def test_every_line_is_a_row_the_header_or_counted(read_saved):
    text = "Survey\nExported,today\n\nq,a\n1,2\n\n\n,\nQ,A\n3,4\n\n"
    rows = read_saved("a.csv", text, block_bytes=4)
    assert rows.lines == [5, 10]
    assert rows.passed_over == {"title": 2, "blank": 5, "repeated header": 1}


@pytest.mark.parametrize("block_bytes", [1, 9, None])
@pytest.mark.parametrize("again", ["réponse,q", '\ufeff"RÉPONSE","Q"\r'])
def test_rows_follow_a_repeated_header_with_another_order(read_saved, again, block_bytes):
    text = f"q,réponse\nq1,a1\n{again}\na2,q2\na3,q3\nq,réponse\nq4,a4\n"
    rows = read_saved("a.csv", text, block_bytes=block_bytes)
    assert rows.values == [{"q": f"q{n}", "réponse": f"a{n}"} for n in (1, 2, 3, 4)]


def test_a_header_inside_a_cell_changes_nothing(read_saved):
    rows = read_saved("a.csv", 'q,a\n1,"x\na,q\ny"\n2,3\n', block_bytes=1)
    assert rows.values[1] == {"q": "2", "a": "3"}


def test_another_tables_header_gives_a_warning(read_saved):
    rows = read_saved("a.csv", "question,answer\nq1,a1\ncompletion,prompt\na2,q2\n")
    assert codes(rows) == [("second_header", 3)]


def test_a_quote_that_joins_rows_of_a_tsv_gives_a_warning(read_saved):
    text = 'q\ta\nq1\t"It was\nq2\tplain\nq3\tthe nail is 5"\nq4\t"two\nlines"\n'
    assert codes(read_saved("a.tsv", text)) == [("joined_lines", 2)]
