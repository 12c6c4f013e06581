import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.s3 import s3_server
from tokenmill._base.errors import TokenmillError
from tokenmill._config.reading import Reading
from tokenmill._input import find

ROWS = [{"text": f"row {number}"} for number in range(40)]
NAMES = ["a.jsonl", "b.jsonl.gz", "inner/c.parquet"]


@pytest.fixture(scope="module", autouse=True)
def bucket(tmp_path_factory):
    lines = "".join(json.dumps(row) + "\n" for row in ROWS).encode()
    pq.write_table(pa.Table.from_pylist(ROWS), parquet := io.BytesIO(), row_group_size=10)
    with s3_server(tmp_path_factory.mktemp("s3")) as store:
        for name, data in zip(
            NAMES, [lines, gzip.compress(lines), parquet.getvalue()], strict=True
        ):
            store.pipe(f"data/set/{name}", data)
        store.pipe("data/set/README.md", b"Notes")
        store.pipe("data/cut.jsonl.gz", gzip.compress(lines)[:-4])
        yield


@pytest.mark.parametrize("name", NAMES)
def test_an_object_is_read_in_blocks(read_all, name):
    rows = read_all(f"s3://data/set/{name}", block_bytes=200)
    assert (rows.values, rows.lines) == (ROWS, list(range(1, 41)))


@pytest.mark.parametrize(
    ("url", "count"), [("s3://data/set", 3), ("s3://data/set/", 3), ("s3://data/set/*.jsonl*", 2)]
)
def test_prefixes_and_globs_list_data_files(url, count):
    found = [file.name for file in find(url, Reading())]
    assert found == [f"s3://data/set/{name}" for name in NAMES[:count]]


@pytest.mark.parametrize(
    ("name", "message"), [("absent.jsonl", "no such file"), ("cut.jsonl.gz", "cut off")]
)
def test_a_missing_or_cut_off_object_is_a_clear_error(read_all, name, message):
    with pytest.raises(TokenmillError, match=f"s3://data/{name}: .*{message}"):
        read_all(f"s3://data/{name}")
