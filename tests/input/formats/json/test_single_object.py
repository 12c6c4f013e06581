import json

import datasets
import pandas as pd
import pytest

ROWS = [{"question": "q1", "answer": "a1"}, {"question": "q2", "answer": "a2"}]
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yo"}]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_every_layout_that_pandas_writes_is_read(read_saved, orient, indent):
    index = {"index": False} if orient == "table" else {}
    text = pd.DataFrame(ROWS).to_json(orient=orient, indent=indent, **index)
    assert read_saved("a.json", text).values == ROWS


@pytest.mark.parametrize("rows", [ROWS, [{"messages": CHAT}] * 2])
def test_a_datasets_dict_of_columns_is_read(read_saved, rows):
    text = json.dumps(datasets.Dataset.from_list(rows).to_dict())
    assert read_saved("a.json", text).values == rows


@pytest.mark.parametrize("block_bytes", [7, None])
@pytest.mark.parametrize("indent", [None, 1])
def test_rows_under_one_key_are_read_and_text_beside_them_is_named(read_saved, indent, block_bytes):
    text = json.dumps({"version": "1.0", "note": "Be brief.", "data": ROWS}, indent=indent) + "\n\n"
    rows = read_saved("a.json", text, block_bytes=block_bytes)
    assert (rows.values, rows.lines) == (ROWS, [1, 2])
    assert [concern.message.split('"')[1] for concern, _ in rows.concerns] == ["note"]


def test_numbers_under_a_key_stay_as_they_were_written(read_saved):
    [row] = read_saved("a.json", '{"data": [{"q": "Price?", "a": 1.50}]}').values
    assert str(row["a"]) == "1.50"


@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHAT},
        {"log": CHAT},
        {"prompt": CHAT[:1], "completion": CHAT[1:]},
        {"conversation": [{"input": "Hi", "output": "Yo"}]},
        {"question": "q", "answer": "a", "documents": [{"text": "d"}]},
        {"input_ids": [1, 2], "labels": [-100, 2]},
    ],
)
def test_a_file_of_one_row_stays_one_row(read_saved, row):
    assert read_saved("a.json", json.dumps(row)).values == [row]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("form", ["```json\n{}\n```\n", "// exported\n{}"])
def test_a_fence_or_a_comment_around_the_object_changes_nothing(read_saved, form, indent):
    text = form.format(json.dumps({"data": ROWS}, indent=indent))
    assert read_saved("a.json", text).values == ROWS
