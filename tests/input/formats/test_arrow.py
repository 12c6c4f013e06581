import gzip
import io
import pickle
from itertools import islice

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tokenmill._base.errors import TokenmillError
from tokenmill._config.reading import Reading
from tokenmill._input import cut, find, rows_of_batch
from tokenmill._input.formats import blocks

ROWS = [
    {"messages": [{"role": "user", "content": f"{n}?"}, {"role": "assistant", "calls": [{"a": n}]}]}
    for n in range(50)
] + [{"messages": None}, {"messages": [{"role": "assistant", "calls": [{"b": "x"}]}]}]
TABLE = pa.Table.from_pylist(ROWS)


def parquet(table=TABLE, **options):
    pq.write_table(table, data := io.BytesIO(), **options)
    return data.getvalue()


def ipc(new_writer):
    with new_writer(data := io.BytesIO(), TABLE.schema) as writer:
        writer.write_table(TABLE, 7)
    return data.getvalue()


FILES = {
    "one row group": parquet(),
    "many row groups": parquet(row_group_size=3),
    "gzipped parquet": gzip.compress(parquet()),
    "arrow stream": ipc(pa.ipc.new_stream),
    "arrow file": ipc(pa.ipc.new_file),
}


@pytest.mark.parametrize("block_bytes", [100, None])
@pytest.mark.parametrize("kind", FILES)
def test_rows_come_back_without_the_nulls_that_arrow_added(read_saved, kind, block_bytes):
    rows = read_saved("rows.bin", FILES[kind], block_bytes=block_bytes)
    assert (rows.values, rows.lines) == (ROWS, list(range(1, 53)))


@pytest.mark.parametrize("kind", FILES)
def test_a_cut_off_file_is_refused(read_saved, kind):
    data = FILES[kind]
    for length in (3, 9, len(data) // 2, len(data) - 8, len(data) - 1):
        with pytest.raises(TokenmillError, match="damaged or cut off"):
            read_saved("rows.parquet", data[:length])


def test_a_page_that_fails_its_checksum_is_refused(read_saved):
    table = pa.table({"text": ["a fine row"]})
    data = parquet(table, compression="none", write_page_checksum=True, write_statistics=False)
    with pytest.raises(TokenmillError, match="damaged"):
        read_saved("a.parquet", data.replace(b"fine", b"foul"))


def test_invalid_utf8_costs_its_row_alone(read_saved):
    texts = pa.array([b"one", b"tw\xf6", b"three"]).view(pa.string())
    rows = read_saved("a.parquet", parquet(pa.table({"text": texts})))
    assert (rows.lines, [line for line, _ in rows.invalid]) == ([1, 3], [2])


def test_maps_json_and_times_become_plain_values(read_all):
    table = pa.table(
        {
            "map": pa.array([[("k", 1), ("none", None)]], pa.map_(pa.string(), pa.int8())),
            "json": pa.array(['{"kept": null}'], pa.json_()),
            "time": pa.array([1], pa.timestamp("ns")),
            "kind": pa.array(["x"]).dictionary_encode(),
        }
    )
    assert read_all(table).values == [
        {
            "map": {"k": 1, "none": None},
            "json": {"kept": None},
            "time": "1970-01-01 00:00:00.000000001",
            "kind": "x",
        }
    ]


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view()])
def test_a_block_carries_only_its_own_rows(kind):
    table = pa.table(
        {"turns": pa.array([[{"t": "x" * 1000}]] * 10_000, pa.list_(pa.struct({"t": kind})))}
    )
    [file] = find(table, Reading())
    assert max(len(pickle.dumps(block)) for block in cut(file)) < 4_000_000


def test_a_dataset_is_read_in_its_selected_order(read_all):
    assert read_all(datasets.Dataset(TABLE).select([51, 0])).values == [ROWS[51], ROWS[0]]


def test_a_datasets_transform_is_applied(read_all):
    dataset = datasets.Dataset.from_dict({"text": ["a"]})
    loud = dataset.with_transform(lambda batch: {"text": [t.upper() for t in batch["text"]]})
    assert read_all(loud).values == [{"text": "A"}]


def test_a_saved_dataset_is_its_shards_alone(read_all, tmp_path):
    datasets.Dataset(TABLE).save_to_disk(tmp_path, num_shards=3)
    (tmp_path / "cache-1234.arrow").write_bytes(FILES["arrow stream"])
    assert read_all(tmp_path).values == ROWS
    (tmp_path / "data-00001-of-00003.arrow").unlink()
    with pytest.raises(TokenmillError, match="data-00001-of-00003"):
        read_all(tmp_path)


def test_splits_are_never_mixed_unasked(read_all, tmp_path):
    splits = datasets.DatasetDict(train=datasets.Dataset(TABLE), test=datasets.Dataset(TABLE))
    splits.save_to_disk(tmp_path)
    with pytest.raises(TokenmillError, match="2 splits"):
        read_all(tmp_path)
    with pytest.raises(TokenmillError, match="one split"):
        read_all(splits)
    assert read_all(tmp_path / "train").values == ROWS


def test_a_batch_of_map_has_no_added_nulls_and_keeps_its_callers_changes():
    seen = []

    def look(batch):
        batch["n"] = [n + 1 for n in batch["n"]]
        seen.extend(rows_of_batch(batch))

    rows = [{"tool": {"a": 1}, "n": 0}, {"tool": {"b": 2}, "n": 1}]
    datasets.Dataset(pa.Table.from_pylist(rows)).map(look, batched=True)
    assert seen == [{"tool": {"a": 1}, "n": 1}, {"tool": {"b": 2}, "n": 2}]


def repeated(text, count):
    return pa.DictionaryArray.from_arrays(pa.array([0] * count, pa.int32()), [text])


def in_lists(items, size):
    return pa.ListArray.from_arrays(range(0, len(items) + 1, size), items)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("kind", ["parquet", "parquet with its schema", "table"])
def test_a_value_that_rows_share_is_decoded_a_block_at_a_time(tmp_path, kind, nested):
    column = repeated("word " * 20_000, 40_000)
    data = table = pa.table({"text": in_lists(column, 2) if nested else column})
    if kind != "table":
        pq.write_table(table, data := tmp_path / "a.parquet", store_schema=kind != "parquet")
    before = pa.total_allocated_bytes()
    for block in islice(cut(find(data, Reading())[0]), 10):
        assert 1_000_000 < len(pickle.dumps(block)) < 4_000_000
        assert pa.total_allocated_bytes() - before < 20_000_000


def test_a_row_over_the_limit_is_invalid_and_the_rest_is_read(read_saved, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_ROW_BYTES", 3 << 20)
    rows = read_saved("a.parquet", parquet(pa.table({"text": ["a", "x" * (4 << 20), "c"]})))
    assert (rows.lines, [line for line, _ in rows.invalid]) == ([1, 3], [2])


def test_one_row_that_repeats_a_value_past_the_limit_is_refused_undecoded(read_saved):
    table = pa.table({"texts": in_lists(repeated("x" * 1_000_000, 100_000), 100_000)})
    with pytest.raises(TokenmillError, match="over the limit of 256 MB"):
        read_saved("a.parquet", parquet(table, store_schema=False))
