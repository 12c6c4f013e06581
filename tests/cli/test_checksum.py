import json
import subprocess
import sys

import pytest
import xxhash

from support.small_parts import ROWS, shrink
from support.tiny import files_of


def checksum(*arguments):
    command = [sys.executable, "-m", "tokenmill", "checksum", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    "settings", [{}, {"format": "parquet"}, {"trainer": "megatron", "train_on": "all"}]
)
def test_every_file_but_the_reports_has_its_checksum(built, settings):
    _, output = built(ROWS, validation=0.1, **settings)
    files = files_of(output)
    stored = json.loads(files.pop("checksums.json"))
    del files["report.json"], files["report.html"]
    assert stored == {
        "format_version": 1,
        "files": {
            name: {"bytes": len(content), "xxh3_128": xxhash.xxh3_128_hexdigest(content)}
            for name, content in files.items()
        },
    }
    assert f"all {len(files)} files" in checksum(output).stdout


def test_changed_missing_and_added_shards_are_named(built, monkeypatch):
    shrink(monkeypatch)
    _, output = built(ROWS)
    first, second = sorted((output / "train").glob("*.arrow"))[:2]
    content = bytearray(first.read_bytes())
    content[len(content) // 2] ^= 1
    first.write_bytes(content)
    second.rename(output / "train" / "data-copy.arrow")
    (output / "train" / "cache-0123.arrow").write_text("what Dataset.map leaves")
    faults = {first.name: "changed", second.name: "missing", "data-copy.arrow": "added"}
    as_json, as_text = checksum(output, "--json"), checksum(output)
    assert (as_json.returncode, as_text.returncode) == (1, 1)
    assert json.loads(as_json.stdout)["faults"] == {f"train/{n}": f for n, f in faults.items()}
    assert all(f"{name}: {fault}" in as_text.stderr for name, fault in faults.items())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "has no checksums.json"),
        ("{", "is damaged"),
        ('{"format_version": 2}', "Upgrade tokenmill"),
    ],
)
def test_checksums_that_cannot_be_read_are_a_clear_error(tmp_path, content, message):
    if content:
        (tmp_path / "checksums.json").write_text(content)
    done = checksum(tmp_path)
    assert done.returncode == 1
    assert message in done.stderr
