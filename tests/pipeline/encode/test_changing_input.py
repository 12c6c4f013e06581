"""Input that changes under a build is reported as changed, whatever the reader makes of it."""

import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenmill
from support.small_parts import ROWS, shrink
from support.tiny import TINY_MODEL, write_jsonl
from tokenmill._input import read_file


def save(folder, suffix):
    folder.mkdir(exist_ok=True)
    file = folder / f"rows{suffix}"
    if suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), file)
        return file
    content = write_jsonl(file, ROWS).read_bytes()
    file.write_bytes(gzip.compress(content) if suffix.endswith(".gz") else content)
    return file


CHANGES = {
    "cut off": lambda file: file.write_bytes(file.read_bytes()[:-300]),
    "garbled": lambda file: file.write_bytes(file.read_bytes().replace(b"\n", b"}\n")),
    "emptied": lambda file: file.write_bytes(b""),
    "removed": lambda file: file.unlink(),
}


def build_while(change, path, output):
    def first_source():
        yield from ROWS
        change()

    sources = [{"path": first_source()}, {"path": path}]
    tokenmill.build(sources=sources, model=TINY_MODEL, output=output)


@pytest.mark.parametrize("named", ["file", "folder"])
@pytest.mark.parametrize("suffix", [".jsonl", ".jsonl.gz", ".parquet"])
@pytest.mark.parametrize("change", CHANGES)
def test_the_change_is_named_and_the_work_is_kept(tmp_path, monkeypatch, change, suffix, named):
    shrink(monkeypatch)
    file = save(tmp_path / "data", suffix)
    path = file if named == "file" else file.parent
    what = "was removed or emptied" if change in ("emptied", "removed") else "changed"
    with pytest.raises(tokenmill.TokenmillError, match=f"{file.name}: the file {what} while"):
        build_while(lambda: CHANGES[change](file), path, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert list(tmp_path.rglob("*.block"))


def test_of_several_files_the_one_that_went_is_named(tmp_path):
    files = [save(tmp_path / "data", suffix) for suffix in (".jsonl", ".jsonl.gz", ".parquet")]
    with pytest.raises(tokenmill.TokenmillError, match=r"rows\.jsonl\.gz: the file was removed"):
        build_while(files[1].unlink, tmp_path / "data", tmp_path / "out")


def test_a_file_that_was_damaged_all_along_is_called_damaged(tmp_path):
    file = save(tmp_path / "data", ".jsonl.gz")
    CHANGES["cut off"](file)
    with pytest.raises(tokenmill.TokenmillError, match="damaged or cut off"):
        build_while(lambda: None, file, tmp_path / "out")


def test_an_evaluation_set_that_grows_while_it_is_read_is_noticed(tmp_path, monkeypatch):
    data, held_out = save(tmp_path / "data", ".jsonl"), write_jsonl(tmp_path / "e.jsonl", ROWS[:1])

    def grow_and_read(file):
        write_jsonl(held_out, ROWS[:2])
        return read_file(file)

    monkeypatch.setattr("tokenmill._pipeline.sources.read_file", grow_and_read)
    with pytest.raises(tokenmill.TokenmillError, match=r"e\.jsonl: the file changed while"):
        tokenmill.build(data, model=TINY_MODEL, exclude=[held_out], output=tmp_path / "out")
