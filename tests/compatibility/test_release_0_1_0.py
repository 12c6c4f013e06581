"""What version 0.1.0 stored opens whole, and its recipes keep their meaning."""

import json
import shutil
from pathlib import Path

import pytest

import tokenmill
from support.command import command  # noqa: F401
from support.tiny import read_dropped, read_dropped_answers
from tokenmill import Recipe

STORED = Path(__file__).parent / "release_0_1_0"
# This is what the release's own `show --json` printed for each split of each output.
SHOWN = json.loads((STORED / "shown.json").read_bytes())


@pytest.fixture
def run(command, tmp_path):  # noqa: F811
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    shutil.copytree(STORED.parent / "version_1" / "model", tmp_path / "model")

    def run(*arguments):
        done = command(*arguments, "--json")
        assert done.status == 0, done.err
        return json.loads(done.out)

    return run


def stored_report(output):
    return json.loads((STORED / output / "report.json").read_bytes())


def show_all(run, output, report):
    return {
        name: run("show", output, *range(split["rows"]), "--split", name)
        for name, split in report["splits"].items()
    }


def samples_of(shown):
    rows = (row for split in shown.values() for row in split)
    samples = (
        sample | {"start": 0, "origin": Path(sample["origin"]).name}
        for row in rows
        for sample in row["samples"]
    )
    return sorted(json.dumps(sample, sort_keys=True) for sample in samples)


@pytest.mark.parametrize("output", SHOWN)
def test_an_output_shows_checks_and_audits_as_it_did(run, output):
    report = stored_report(output)
    assert show_all(run, output, report) == SHOWN[output]
    run("checksum", output)
    audit = run("check", "--built", output)
    assert (audit["tokens"], audit["warnings"]) == (report["tokens"], [])
    assert audit["trained_tokens"] == report["trained_tokens"]


def test_datasets_loads_the_kept_columns(run):
    import datasets

    for split, rows in datasets.load_from_disk("windows").items():
        for row, shown in zip(rows, SHOWN["windows"][split], strict=True):
            assert row["task_id"] == [sample["kept"]["task_id"] for sample in shown["samples"]]


@pytest.mark.parametrize("recipe", ["windows.yaml", *(f"{name}/recipe.yaml" for name in SHOWN)])
def test_a_recipe_builds_the_same_samples_over_its_output(run, recipe):
    output = recipe.partition("/")[0].removesuffix(".yaml")
    Path("moved.yaml").write_text(Path(recipe).read_text().replace("/moved", "."))
    report = tokenmill.build(recipe=Recipe.load("moved.yaml"), output=output, overwrite=True)
    assert samples_of(show_all(run, output, report.to_dict())) == samples_of(SHOWN[output])
    now, then = (
        [(row["line"], row["reason"]) for row in read_dropped(folder)]
        for folder in (Path(output), STORED / output)
    )
    assert now == then
    listed = read_dropped_answers(Path(output))
    for answer in read_dropped_answers(STORED / output):
        assert any(new.items() >= (answer | {"file": new["file"]}).items() for new in listed)
