import csv
import datetime
import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenmill._base.errors import TokenmillError

CLEAN = 'prompt,completion\n"Say ""hi"", twice","hi\nhi"\ncafé,007\nNA,1.50\n'
ROWS = [
    {"prompt": 'Say "hi", twice', "completion": "hi\nhi"},
    {"prompt": "café", "completion": "007"},
    {"prompt": "NA", "completion": "1.50"},
]


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([["prompt", "completion"], *rows])
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


CELLS = [list(row.values()) for row in ROWS]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("a.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.csv", written(CELLS, lineterminator="\r", quoting=csv.QUOTE_ALL)),
        ("a.csv", written(CELLS, lineterminator="\r\r\n")),
        ("a.csv", written(CELLS, delimiter=";")),
        ("a.csv", "sep=;\n" + written(CELLS, delimiter=";")),
        ("a.csv", "Support answers\nExported,today\n,\n" + CLEAN + ",\n\n"),
        ("a.csv", written(CELLS[:1]) + "\ufeff" + written(CELLS[1:])),
        ("a.csv", CLEAN.replace(",c", ", c").replace('","', '", "').replace(",0", ", 0")),
        ("a.csv", written(CELLS, delimiter="\t")),
        ("a.txt", written(CELLS, delimiter="\t").encode("utf-16")),
        ("a.jsonl", CLEAN),
        ("a.xlsx", CLEAN),
        ("a.csv", workbook(data=[["Title"], [], ["prompt", "completion"], *CELLS, []])),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_tables_are_read_as_people_save_them(read_saved, name, content):
    rows = read_saved(name, content)
    assert (rows.values, rows.invalid) == (ROWS, [])


cells = st.text('",;\t\n é三a', max_size=8).map("x{}".format) | st.just('"x')


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(cells, cells), max_size=6), st.sampled_from(",;\t"), st.integers(1, 30))
def test_cells_and_lines_do_not_depend_on_blocks(read_saved, rows, delimiter, block_bytes):
    got = read_saved("a.csv", written(rows, delimiter=delimiter), block_bytes=block_bytes)
    heights = [1 + "".join(row).count("\n") for row in rows]
    assert [tuple(row.values()) for row in got.values] == rows
    assert got.lines == [2 + sum(heights[:index]) for index in range(len(rows))]


def test_bad_rows_are_reported_on_their_own_lines(read_saved):
    data = b'q,a\n"one\ntwo",ok\nx,y,z\nalone\ncaf\xe9,b\n"a"b,c\n5" disk,fine\nlast,"cut'
    rows = read_saved("a.csv", data, block_bytes=8)
    assert rows.values == [{"q": "one\ntwo", "a": "ok"}, {"q": '5" disk', "a": "fine"}]
    causes = {4: "3 cells", 5: "1 cell ", 6: "--encoding", 7: "quote", 9: "quote"}
    assert [line for line, _ in rows.invalid] == list(causes)
    assert all(causes[line] in detail for line, detail in rows.invalid)


def test_a_quote_that_swallows_the_rest_of_the_file_is_refused(read_saved):
    with pytest.raises(TokenmillError, match=r"a\.csv:3: .* never closed"):
        read_saved("a.csv", 'q,a\n1,2\n"3,4\n5,6\n')


def test_unquoted_tsv_may_begin_a_cell_with_a_quotation(read_saved):
    assert read_saved("a.tsv", 'q\ta\n"Hi" she said\tok\n').values == [
        {"q": '"Hi" she said', "a": "ok"}
    ]


def test_a_repeated_header_name_hides_no_column(read_saved):
    assert read_saved("a.csv", "q,a,a\n1,2,3\n").values == [{"q": "1", "a": "2", "a (2)": "3"}]


def test_a_table_may_have_one_column(read_saved):
    assert read_saved("a.csv", 'text\n"a, b"\nc; d\n').values == [
        {"text": "a, b"},
        {"text": "c; d"},
    ]


def test_unknown_headers_need_no_hint_about_the_delimiter(read_saved):
    rows = read_saved("a.csv", "Umfrage\nFrage;Antwort\nWie, bitte?;So.\nWo?;Hier.\n")
    assert rows.values[0] == {"Frage": "Wie, bitte?", "Antwort": "So."}


def test_a_header_in_a_legacy_encoding_names_the_option(read_saved):
    data = "问题,回答\n你好,您好\n".encode("gbk")
    with pytest.raises(TokenmillError, match="--encoding"):
        read_saved("a.csv", data)
    assert read_saved("a.csv", data, encoding="gbk").values == [{"问题": "你好", "回答": "您好"}]


def test_a_sheets_cells_become_text_and_keep_their_row_numbers(read_saved):
    table = [[], ["q", "a"], [7, 0.1 + 0.2], [], [datetime.date(2024, 1, 2), True]]
    rows = read_saved("a.xlsx", workbook(data=table), block_bytes=1)
    assert rows.values == [{"q": "7", "a": "0.3"}, {"q": "2024-01-02", "a": "TRUE"}]
    assert rows.lines == [3, 5]


def test_a_workbook_with_several_tables_asks_for_the_sheet(read_saved):
    data = workbook(train=[["q", "a"], ["1", "2"]], test=[["q", "a"], ["3", "4"]])
    with pytest.raises(TokenmillError, match="--sheet train"):
        read_saved("a.xlsx", data)
    assert read_saved("a.xlsx", data, sheet="test").values == [{"q": "3", "a": "4"}]


def test_a_cut_off_workbook_is_refused(read_saved):
    with pytest.raises(TokenmillError, match="damaged or cut off"):
        read_saved("a.xlsx", workbook(data=[["q", "a"]])[:-200])
