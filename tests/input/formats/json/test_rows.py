import gzip
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenmill._base.errors import TokenmillError
from tokenmill._config.reading import Reading
from tokenmill._input import cut, find, read
from tokenmill._input.formats import blocks

ROWS = [{"text": "café"}, {"text": 'a "b" [c] {d}\u2028e\\'}, {"text": "三"}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)

hard_text = st.text('"\\{}[],|\n é三😀a', max_size=12)
values = st.recursive(
    hard_text | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(hard_text, inner, max_size=3),
    max_leaves=6,
)
row_lists = st.lists(
    st.fixed_dictionaries({"text": st.just("x"), "v": values}), min_size=1, max_size=6
)
quick = settings(max_examples=60, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + LINES,
        LINES.replace("\n", "\r\n"),
        LINES.replace("\n", "\r"),
        "\n \n" + LINES.replace("\n", "\n\n"),
        LINES.rstrip("\n"),
        LINES.replace("\n", ",\n"),
        LINES.replace("\n", "", 1),
        LINES.replace("\n", "\n\ufeff"),
        f"```json\n{LINES}```\n",
        LINES.encode("utf-16"),
        LINES.encode("utf-16-be"),
        LINES.encode("utf-32"),
        json.dumps(ROWS),
        "// exported\n" + json.dumps(ROWS, indent=2),
        json.dumps(ROWS[:1], indent=1) + json.dumps(ROWS[1:], indent=1),
        json.dumps(ROWS, indent=2).replace("}\n]", "},\n]"),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
)
@pytest.mark.parametrize("name", ["rows.jsonl", "rows.json", "rows.txt"])
def test_json_is_read_as_people_save_it(read_saved, name, content):
    rows = read_saved(name, content)
    assert (rows.values, rows.invalid) == (ROWS, [])


@quick
@given(row_lists, st.integers(1, 40), st.booleans())
def test_lines_do_not_depend_on_where_blocks_are_cut(read_saved, rows, block_bytes, compress):
    data = "".join(json.dumps(row) + "\n\n" for row in rows).encode()
    got = read_saved("a.jsonl", gzip.compress(data) if compress else data, block_bytes=block_bytes)
    assert (got.values, got.lines) == (rows, list(range(1, 2 * len(rows), 2)))


@quick
@given(row_lists, st.integers(1, 40), st.booleans())
def test_a_pretty_row_has_the_line_on_which_it_opens(read_saved, rows, block_bytes, in_array):
    parts = [rows] if in_array else rows
    text = "\n".join(json.dumps(part, indent=2, ensure_ascii=False) for part in parts)
    opening = "  {" if in_array else "{"
    lines = [number for number, line in enumerate(text.split("\n"), 1) if line == opening]
    got = read_saved("a.json", text, block_bytes=block_bytes)
    assert (got.values, got.lines, got.invalid) == (rows, lines, [])


@quick
@given(row_lists, st.integers(1, 40))
def test_rows_of_a_one_line_array_are_numbered(read_saved, rows, block_bytes):
    got = read_saved("a.json", json.dumps(rows), block_bytes=block_bytes)
    assert (got.values, got.lines) == (rows, list(range(1, len(rows) + 1)))


def test_each_bad_line_is_reported_with_its_cause(read_saved):
    lines = [b'{"a": 1}', b'{"a": oops}', b"", b'{"a": "caf\xe9"}', b"[" * 100_000, b'{"a": "cut']
    rows = read_saved("a.jsonl", b"\n".join(lines), block_bytes=16)
    assert (rows.values, rows.lines) == ([{"a": 1}], [1])
    causes = {2: "not valid JSON", 4: "--encoding", 5: "nested too deeply", 6: "cut off"}
    assert [line for line, _ in rows.invalid] == list(causes)
    assert all(causes[line] in detail for line, detail in rows.invalid)


def test_a_broken_row_of_an_array_costs_that_row_alone(read_saved):
    rows = read_saved("a.json", '[\n{\n"a": "5" disk"\n},\n{\n"a": 2\n}\n]')
    assert (rows.values, rows.lines) == ([{"a": 2}], [5])
    assert [line for line, _ in rows.invalid] == [2]


def test_an_array_cut_off_anywhere_is_refused(read_saved):
    text = json.dumps(ROWS, indent=1)
    for length in range(1, len(text)):
        with pytest.raises(TokenmillError, match="cut off"):
            read_saved("a.json", text[:length])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"a": 1},\n{"a": 2,\n{"a": 3}\n]', r"a\.json:3: .* never closed"),
        ('[\n{"a": 1},\n"a": 2},\n{"a": 3}\n]', r"a\.json:3: .* matches none"),
    ],
)
def test_a_missing_brace_is_refused_with_its_line(read_saved, text, message):
    with pytest.raises(TokenmillError, match=message):
        read_saved("a.json", text)


def test_numbers_print_as_they_were_written(read_saved):
    [row] = read_saved("a.jsonl", '{"a": 1.50, "b": 1e3, "c": 2}').values
    [lenient] = read_saved("a.jsonl", '{"a": 1.50, "b": NaN}').values
    assert [str(value) for value in row.values()] == ["1.50", "1e3", "2"]
    assert str(lenient["a"]) == "1.50" and math.isnan(lenient["b"])


def test_a_line_may_be_a_list_of_messages(read_saved):
    chat = [{"role": "user", "content": "Hi"}]
    assert read_saved("a.jsonl", f"{json.dumps(chat)}\n" * 2).values == [chat, chat]


def test_a_legacy_encoding_is_read_once_it_is_named(read_saved):
    data = '{"text": "café"}\n'.encode("cp1252")
    assert read_saved("a.jsonl", data, encoding="cp1252").values == [{"text": "café"}]
    with pytest.raises(TokenmillError, match='no text encoding is called "zip"'):
        read_saved("a.jsonl", data, encoding="zip")


def test_damaged_utf16_spoils_only_its_own_row(read_saved):
    data = '{"a": "\ud800"}\n{"a": 2}\n'.encode("utf-16", "surrogatepass")
    rows = read_saved("a.jsonl", data)
    assert (rows.values, rows.invalid) == ([{"a": 2}], [(1, blocks.NOT_UTF8)])


@pytest.mark.parametrize("store", [bytes, gzip.compress])
def test_a_line_over_the_limit_is_invalid_and_the_rest_is_read(read_saved, monkeypatch, store):
    monkeypatch.setattr(blocks, "MAX_ROW_BYTES", 1 << 20)
    data = b'{"a": 1}\n{"a": "' + b"x" * (2 << 20) + b'"}\n{"a": 3}\n'
    rows = read_saved("a.jsonl", store(data), block_bytes=100_000)
    assert (rows.values, rows.lines) == ([{"a": 1}, {"a": 3}], [1, 3])
    assert rows.invalid == [(2, "the row is over the limit of 1 MB. Split it into several rows.")]


@pytest.mark.parametrize("form", ["{}\n", "[{}]"])
def test_a_book_of_50_mb_is_one_row(read_saved, form):
    book = "Call me, later. " * (50_000_000 // 16)
    assert read_saved("book.json", form.format(json.dumps({"text": book}))).values == [
        {"text": book}
    ]


def test_a_large_array_is_cut_into_small_blocks(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"text": "x" * 1000}] * 10_000))
    [file] = find(tmp_path / "a.json", Reading())
    pieces = list(cut(file))
    assert max(len(read(block).values) for block in pieces) < 2100
    assert len(read(pieces[0], limit=200).values) == 200
    assert sum(block.stored_bytes for block in pieces) == file.size
