"""Data and file names that a terminal would obey, or that are not UTF-8."""

import json
import os
import shutil

import pytest

from support.tiny import TINY_MODEL, chat, read_rows, write_jsonl

ACTIVE = "\x7f\x9b\u202e\u2066\u2028"


def test_no_json_that_is_printed_has_a_character_that_a_terminal_obeys(command, tmp_path):
    data = write_jsonl(tmp_path / f"{ACTIVE}.jsonl", [chat("a", ACTIVE), chat("Unanswered")])
    model = ["--model", TINY_MODEL]
    printed = [
        command("build", data, *model, "-o", ACTIVE, "--json").out,
        command("check", data, *model, "--json").out,
        command("show", ACTIVE, "--json").out,
        command("check", "--built", ACTIVE, "--json").out,
        (tmp_path / ACTIVE / "dropped.jsonl").read_text(),
    ]
    sums = tmp_path / ACTIVE / "checksums.json"
    sums.write_text(sums.read_text().replace("recipe.yaml", json.dumps(ACTIVE)[1:-1]))
    printed.append(command("checksum", ACTIVE, "--json").out)
    for text in printed:
        assert not set(ACTIVE) & set(text)
        assert ACTIVE in json.dumps(json.loads(text), ensure_ascii=False)


@pytest.mark.parametrize("trainer", ["trl", "llamafactory"])
def test_names_that_are_not_utf8_are_shown_escaped_and_the_recipe_still_builds(
    command, tmp_path, trainer
):
    name = os.fsdecode(b"caf\xe9")
    try:
        data = write_jsonl(tmp_path / f"{name}.jsonl", [chat("a", "b")] * 2 + [chat("Unanswered")])
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    model = shutil.copytree(TINY_MODEL, tmp_path / f"{name}-model")
    build = ["build", data, "--model", model, "--trainer", trainer]
    for arguments in (
        [*build, "-o", "out", "--json"],
        [*build, "-o", name],
        ["check", *build[1:], "--report", f"{name}.html"],
        ["show", "out", "--origin", f"{name}.jsonl:1"],
        ["show", name, "--json"],
        ["check", "--built", name, "--json"],
        ["checksum", name],
        ["build", "--recipe", "out/recipe.yaml", "-o", "again", "--json"],
    ):
        done = command(*arguments)
        assert done.status == 0, (arguments, done.err)
        assert "caf\\" in done.out
    assert read_rows(tmp_path / "again") == read_rows(tmp_path / "out")
