"""With a cache, only what has changed is encoded, and the result is that of a build without one."""

import gzip
import shutil
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenmill
from support.disks import edit_unseen
from support.small_parts import ROWS, SMALL, command, shrink
from support.tiny import TINY_MODEL, chat, files_of, write_jsonl


@pytest.fixture
def data(tmp_path, monkeypatch):
    shrink(monkeypatch)
    return write_jsonl(tmp_path / "rows.jsonl", [*ROWS, chat("no answer")])


def test_a_new_mix_seed_split_packing_or_trainer_encodes_nothing(encoded, data):
    assert encoded(data) > 5
    assert encoded(data, pack=True, seed=3) == 0
    assert encoded(data, validation=0.2, dedupe=True, shuffle=True) == 0
    assert encoded(data, trainer="axolotl", format="parquet") == 0
    assert encoded(None, sources=[{"path": data, "repeat": 2.5}]) == 0


def test_a_new_source_encodes_only_itself(encoded, data, tmp_path):
    encoded(data)
    new = write_jsonl(tmp_path / "new.jsonl", [chat("new", "row")])
    report = tokenmill.check([new, data], model=TINY_MODEL, max_length=64, cache=tmp_path / "cache")
    assert report._blocks - report._blocks_reused == 1


def test_files_are_known_by_content_and_not_by_name(encoded, data, tmp_path):
    encoded(data)
    model = shutil.copytree(TINY_MODEL, tmp_path / "copy")
    assert encoded(data.rename(tmp_path / "other.jsonl"), model=model) == 0


@pytest.mark.parametrize(
    "setting",
    [
        {"max_length": 40},
        {"overflow": "cut"},
        {"system": "Be brief."},
        {"train_on": "all"},
        {"template": "chatml"},
        {"template_arg": {"unused": 1}},
        {"add_token": ["<new>"]},
        {"role": {"user": "system"}, "max_invalid": 1},
        {"verify": True},
    ],
)
def test_a_setting_that_affects_encoding_encodes_again(encoded, data, setting):
    assert encoded(data) == encoded(data, **setting)


def test_an_evaluation_set_counts_by_its_content(encoded, data, tmp_path):
    held = tmp_path / "held.jsonl"
    first = encoded(data, exclude=[write_jsonl(held, [ROWS[5]])])
    assert encoded(data, exclude=[held]) == 0
    assert encoded(data, exclude=[write_jsonl(held, [ROWS[6]])]) == first


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("rows.jsonl", b"answer 49", b"answer 94"),
        ("model/chat_template.jinja", b'role ~ "\\n', b'role ~ "\\t'),
        ("model/tokenizer.json", b'"add_prefix_space":false', b'"add_prefix_space":true '),
    ],
)
def test_an_edit_that_keeps_size_and_time_changes_the_output(encoded, data, name, old, new):
    model, file = shutil.copytree(TINY_MODEL, data.parent / "model"), data.parent / name
    blocks = encoded(data, model=model)
    before = files_of(data.parent / "out" / "train")
    edit_unseen(file, old, new)
    assert encoded(data, model=model) == (1 if file == data else blocks)
    assert files_of(data.parent / "out" / "train") != before


def save(rows, path):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=20)
    elif path.suffix == ".csv":
        path.write_text("prompt,completion\n" + "".join(",".join(r.values()) + "\n" for r in rows))
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress(write_jsonl(path, rows).read_bytes()))
    else:
        return rows
    return path


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.jsonl.gz", "in memory"])
def test_every_kind_of_block_is_reused_until_it_changes(encoded, data, name):
    rows = [{"prompt": f"question {n}", "completion": f"answer {n}"} for n in range(200)]
    assert encoded(save(rows, data.parent / name)) > 1
    assert encoded(save(rows, data.parent / name)) == 0
    rows[-1]["completion"] = "answer 000"
    assert encoded(save(rows, data.parent / name)) == 1


def test_rated_answers_keep_their_labels(encoded, data):
    rows = [{"prompt": f"q {n}", "completion": f"a {n}", "label": n % 3 == 0} for n in range(200)]
    encoded(rows)
    assert encoded(rows, shuffle=True) == 0


def test_damaged_entries_are_rebuilt(encoded, data, tmp_path):
    encoded(data)
    flipped, cut, empty, swapped, other, *_ = sorted((tmp_path / "cache").iterdir())
    flipped.write_bytes(bytes([flipped.read_bytes()[0] ^ 1]) + flipped.read_bytes()[1:])
    cut.write_bytes(cut.read_bytes()[:-1])
    empty.write_bytes(b"")
    swapped.write_bytes(other.read_bytes())
    assert encoded(data) == 4
    assert encoded(data) == 0


def test_builds_share_a_cache_at_the_same_time(encoded, data, tmp_path):
    options = [data, "--max-length", 64, "--cache", tmp_path / "cache", "-o"]
    outputs = [tmp_path / name for name in "abc"]
    builds = [subprocess.Popen(command(*options, o, constants=SMALL)) for o in outputs]
    assert [build.wait() for build in builds] == [0, 0, 0]
    assert encoded(data) == 0
    for output in outputs:
        assert files_of(output / "train") == files_of(tmp_path / "out" / "train")


def test_a_cache_inside_the_output_is_refused(data, tmp_path):
    with pytest.raises(tokenmill.TokenmillError, match="inside the output"):
        tokenmill.build(data, model=TINY_MODEL, output=tmp_path / "o", cache=tmp_path / "o" / "c")


@pytest.mark.parametrize(
    "settings",
    [
        {"pack": True, "validation": 0.2},
        {"pack": True, "overflow": "wrap", "shuffle": True},
        {"pad": "left", "trainer": "transformers", "shuffle": True},
    ],
)
def test_buckets_do_not_change_the_output(built, data, monkeypatch, settings):
    sources = [{"path": data, "repeat": 2.5}]
    direct = built(sources=sources, max_length=64, **settings)[1]
    monkeypatch.setattr("tokenmill._pipeline.write.locating._MOST_BLOCKS_READ_IN_PLACE", 0)
    monkeypatch.setattr("tokenmill._pipeline.write.locating._BUCKET_TOKENS", (1500, 1500))
    monkeypatch.setattr("tokenmill._base.layout._AT_ONCE", 7)
    bucketed = built(sources=sources, max_length=64, **settings)[1]
    assert files_of(bucketed)["checksums.json"] == files_of(direct)["checksums.json"]
