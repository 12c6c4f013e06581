"""An output and a recipe of format version 1 open in every way, and newer ones are refused."""

import json
import shutil
import subprocess
import sys
from itertools import accumulate, pairwise
from pathlib import Path

import pyarrow as pa
import pytest
from click.testing import CliRunner

import tokenmill
from support.tiny import read_dropped, read_origins, read_rows
from tokenmill import Recipe, TokenmillError
from tokenmill._cli.command import tokenmill as command

STORED = Path(__file__).parent / "version_1"
SPLITS = ("train", "validation")
REPORT = json.loads((STORED / "out" / "report.json").read_bytes())


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A copy to work in. The output's recipe still names the place where it was built."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    return Path.cwd()


def printed(*arguments):
    return CliRunner().invoke(command, arguments, catch_exceptions=False).stdout


def replace_in(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def assert_has_the_keys(now, then):
    if isinstance(then, dict):
        assert then.keys() <= now.keys()
        for key in then.keys() - {"warnings"}:
            assert_has_the_keys(now[key], then[key])
    elif isinstance(then, list) and then and now:
        assert_has_the_keys(now[0], then[0])


def samples_by_origin(output):
    samples = {}
    for split in SPLITS:
        origins = iter(read_origins(output, split))
        for row in read_rows(output, split):
            for start, stop in pairwise([0, *accumulate(row["seq_lengths"])]):
                origin = next(origins)
                place = Path(origin["file"]).name, origin["line"]
                samples[place] = row["input_ids"][start:stop], row["labels"][start:stop]
    return samples


def assert_built_as_stored(output, report):
    """Other rows may be held out, so the samples are compared whichever split they are in."""

    def named(entries):
        return [{**entry, "file": Path(entry["file"]).name, "detail": ""} for entry in entries]

    assert samples_by_origin(output) == samples_by_origin(STORED / "out")
    assert named(read_dropped(output)) == named(read_dropped(STORED / "out"))
    assert (report.rows_read, report.rows_kept) == (REPORT["rows_read"], REPORT["rows_kept"])
    assert_has_the_keys(report.to_dict(), REPORT)
    assert all(hasattr(report, key) for key in REPORT)


@pytest.mark.parametrize("split", SPLITS)
def test_show_gives_every_sample_and_its_origin(copy, split):
    rows = read_rows(copy / "out", split)
    shown = json.loads(
        printed("show", "out", *map(str, range(len(rows))), "--split", split, "--json")
    )
    for row, stored in zip(shown, rows, strict=True):
        for column in ("input_ids", "labels"):
            assert [n for sample in row["samples"] for n in sample[column]] == stored[column]
    origins = [f"{origin['file']}:{origin['line']}" for origin in read_origins(copy / "out", split)]
    assert [sample["origin"] for row in shown for sample in row["samples"]] == origins


def test_show_finds_a_source_row_or_why_it_was_dropped(copy):
    answer = "⟦Tuesday to Saturday, from 9:00 to 18:00.<|im_end|>⟧"
    assert answer in printed("show", "out", "--origin", "workshop.jsonl:3")
    with pytest.raises(TokenmillError, match="dropped as nothing_to_train"):
        printed("show", "out", "--origin", "general.jsonl:16")


def test_show_does_not_import_pandas(copy):
    show = [sys.executable, "-X", "importtime", "-m", "tokenmill", "show", "out"]
    imports = subprocess.run(show, capture_output=True, text=True, check=True).stderr
    assert "pyarrow" in imports
    assert " pandas\n" not in imports


def test_the_audit_finds_the_reports_figures_and_no_fault(copy):
    audit = json.loads(printed("check", "--built", "out", "--json"))
    assert (audit["tokens"], audit["trained_tokens"]) == (
        REPORT["tokens"],
        REPORT["trained_tokens"],
    )
    assert audit["warnings"] == []


@pytest.mark.parametrize("split", SPLITS)
def test_both_loaders_give_the_stored_rows(copy, split):
    import datasets

    from tokenmill.torch import Dataset

    stored = read_rows(copy / "out", split)
    assert len(stored) == REPORT["splits"][split]["rows"]
    assert datasets.load_from_disk("out")[split].to_list() == stored
    for row, expected in zip(Dataset("out", split), stored, strict=True):
        assert {name: values.tolist() for name, values in row.items()} == {
            "input_ids": expected["input_ids"],
            "labels": expected["labels"],
            "position_ids": [n for length in expected["seq_lengths"] for n in range(length)],
        }


def test_the_stored_tokenizer_gives_a_stored_sample(copy):
    chat = json.loads(Path("workshop.jsonl").read_text().splitlines()[2])
    [sample] = tokenmill.ChatTokenizer("out/tokenizer").encode(chat["messages"])
    shown = json.loads(printed("show", "out", "--origin", "workshop.jsonl:3", "--json"))
    assert shown[0]["samples"][0]["input_ids"] == sample.input_ids


@pytest.mark.parametrize("recipe", ["mix.yaml", "out/recipe.yaml"])
def test_each_recipe_builds_the_same_again(copy, recipe):
    replace_in("out/recipe.yaml", "/moved", str(copy))
    report = tokenmill.build(recipe=Recipe.load(recipe), output="again")
    assert_built_as_stored(copy / "again", report)


def test_it_can_be_overwritten(copy):
    (copy / "out" / "dropped.jsonl").write_text("")
    report = tokenmill.build(recipe="mix.yaml", output="out", overwrite=True)
    assert_built_as_stored(copy / "out", report)


def test_a_new_output_gives_its_version_in_every_file_of_our_own_design(copy):
    tokenmill.build(recipe="mix.yaml", output="new")
    # The first two are other libraries' formats. The report's version stands for the others.
    exempt = {"dataset_dict.json", "tokenizer", "dropped.jsonl", "report.html", *SPLITS}
    files = [
        file
        for file in Path("new").rglob("*")
        if file.is_file() and file.relative_to("new").parts[0] not in exempt
    ]
    assert len(files) >= 4
    assert [file for file in files if b"format_version" not in file.read_bytes()] == []


def open_with_torch():
    from tokenmill.torch import Dataset

    Dataset("out")


@pytest.mark.parametrize(
    ("file", "open_it"),
    [
        ("out/report.json", lambda: printed("show", "out")),
        ("out/report.json", lambda: printed("check", "--built", "out")),
        ("out/report.json", lambda: printed("check", "--built", "out/train")),
        ("out/report.json", open_with_torch),
        ("out/recipe.yaml", lambda: printed("check", "--built", "out")),
        ("mix.yaml", lambda: Recipe.load("mix.yaml")),
        ("mix.yaml", lambda: printed("build", "--recipe", "mix.yaml", "-o", "again")),
    ],
)
def test_a_newer_version_is_refused(copy, file, open_it):
    key = '"format_version": ' if file.endswith(".json") else "format_version: "
    replace_in(file, f"{key}1", f"{key}99")
    with pytest.raises(TokenmillError, match=r"(?s)has format version 99.*Upgrade tokenmill"):
        open_it()


def test_checksum_says_that_this_output_has_none_and_refuses_newer_ones(copy):
    with pytest.raises(TokenmillError, match=r"has no checksums\.json"):
        printed("checksum", "out")
    Path("out/checksums.json").write_text('{"format_version": 99, "files": {}}')
    with pytest.raises(TokenmillError, match="has format version 99"):
        printed("checksum", "out")


def test_newer_origins_are_refused(copy):
    [file] = (copy / "out" / "origins").glob("train-*")
    table = pa.ipc.open_file(file.read_bytes()).read_all()
    table = table.replace_schema_metadata({"format_version": "99"})
    with pa.ipc.new_file(str(file), table.schema) as writer:
        writer.write_table(table)
    with pytest.raises(TokenmillError, match="has format version 99"):
        printed("show", "out")


@pytest.mark.parametrize("version", ["0", "one", "true", "null"])
def test_what_is_no_version_is_not_taken_for_a_newer_one(copy, version):
    replace_in("mix.yaml", "format_version: 1", f"format_version: {version}")
    with pytest.raises(TokenmillError, match="format_version cannot be"):
        Recipe.load("mix.yaml")


def test_stored_checksums_are_still_checked(copy):
    shutil.copy("checksums.json", "out")
    assert json.loads(printed("checksum", "out", "--json"))["faults"] == {}
    replace_in("out/dataset_dict.json", "train", "trail")
    faults = json.loads(printed("checksum", "out", "--json"))["faults"]
    assert faults == {"dataset_dict.json": "changed"}
