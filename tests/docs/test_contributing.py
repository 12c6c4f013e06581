"""Each recipe in CONTRIBUTING.md is followed, in a copy of the source."""

import re
import shutil
from pathlib import Path

import pytest
from docs.code_blocks import blocks_of
from docs.running import shell

from support.generated_docs import ROOT


def add_file(code):
    path = Path(code.partition("\n")[0].removeprefix("# "))
    assert not path.exists()
    path.write_text(code, encoding="utf-8")
    return [path]


def apply_changes(diff):
    paths = []
    for name, change in re.findall(r"^--- (.*)\n((?:[ +-](?!-- ).*\n)+)", diff, re.MULTILINE):
        lines = change.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        text = Path(name).read_text(encoding="utf-8")
        assert text.count(old) == 1, f"{name} no longer has:\n{old}"
        Path(name).write_text(text.replace(old, new), encoding="utf-8")
        paths.append(Path(name))
    return paths


@pytest.mark.parametrize("what", ["shape", "file type", "trainer"])
def test_it_is_added_within_one_package_and_then_works(what, tmp_path, monkeypatch):
    for folder in ("src", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    page = blocks_of(ROOT / "CONTRIBUTING.md")
    *edits, trial = [block for block in page if block.section == f"Adding a {what}"]

    steps = {"python": add_file, "diff": apply_changes}
    edited = [path for block in edits for path in steps[block.language](block.code)]

    assert len({path.parts[2] for path in edited}) == 1
    [expected] = re.findall(r"^# Prints: (.*)", trial.code, re.MULTILINE)
    assert expected in shell(f"set -e\n{trial.code}", PYTHONPATH=str(tmp_path / "src"))
