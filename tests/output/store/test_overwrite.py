"""--overwrite replaces only the files that a build wrote, and keeps the folder's permissions."""

import os
import re
import shlex
import shutil
import stat

import pytest

import tokenmill
from support.tiny import TINY_MODEL, chat, files_of, read_rows, write_jsonl
from tokenmill import TokenmillError

TEMPLATE = (TINY_MODEL / "chat_template.jinja").read_text()


def build(output, rows=2, **settings):
    data = [chat(f"a{number}", "b") for number in range(rows)]
    return tokenmill.build(data, output=output, **{"model": TINY_MODEL, **settings})


def assert_refused(output, message, **settings):
    before = files_of(output.parent)
    with pytest.raises(TokenmillError, match=re.escape(message)):
        build(output, overwrite=True, **settings)
    assert files_of(output.parent) == before


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def output(tmp_path):
    build(tmp_path / "out", validation=1)
    return tmp_path / "out"


@pytest.mark.parametrize("has_checksums", [True, False])
def test_a_users_file_is_never_deleted_wherever_it_lies(output, has_checksums):
    if not has_checksums:
        (output / "checksums.json").unlink()
    for name in [
        "train/notes.txt",
        "train/data-extra.jsonl",
        "train/cache-mine.arrow",
        "train/.hidden/deep/file",
        "validation/gold.jsonl",
        "tokenizer/mine.jinja",
        "images/cat.png",
        "origins/README",
        "processor/notes.txt",
    ]:
        file = put(output / name)
        assert_refused(output, f"did not write, such as {name}")
        file.unlink()
        shutil.rmtree(output / "train/.hidden", ignore_errors=True)
    build(output, rows=3, overwrite=True)
    assert len(read_rows(output)) == 3


def test_a_file_named_like_a_shard_is_the_users_unless_the_build_listed_it(output):
    put(output / "train/data-00000-of-00001.jsonl")
    assert_refused(output, "such as train/data-00000-of-00001.jsonl")


def test_a_users_link_to_a_folder_is_never_deleted(output, tmp_path):
    (tmp_path / "photos").mkdir()
    (output / "images").symlink_to(tmp_path / "photos")
    assert_refused(output, "such as images")


def test_an_edited_tokenizer_file_is_kept_until_it_is_moved(output, tmp_path):
    edited = put(output / "tokenizer/chat_template.jinja", TEMPLATE + "{# mine #}")
    assert_refused(output, "chat_template.jinja has changed since it was built")
    build(output, overwrite=True, template=edited.rename(tmp_path / "mine.jinja"))


def test_the_builds_own_template_and_evaluation_set_are_never_deleted(output):
    template = put(output / "tokenizer/mine.jinja", TEMPLATE)
    assert_refused(output, "tokenizer/mine.jinja", template=template)
    template.unlink()
    gold = write_jsonl(output / "validation/gold.jsonl", [chat("c", "d")])
    assert_refused(output, "validation/gold.jsonl", exclude=[gold])


def test_an_input_that_has_the_name_of_an_output_file_is_never_deleted(output):
    gold = write_jsonl(output / "dropped.jsonl", [chat("c", "d")])
    assert_refused(output, "dropped.jsonl is inside", exclude=[gold])
    # Without checksums, nothing else shows that the template was edited.
    (output / "checksums.json").unlink()
    template = put(output / "tokenizer/chat_template.jinja", TEMPLATE + "{# mine #}")
    assert_refused(output, "chat_template.jinja is inside", template=template)


def test_an_outputs_own_tokenizer_and_edited_recipe_can_build_it_again(tmp_path):
    data, output = write_jsonl(tmp_path / "data.jsonl", [chat("a", "b")] * 2), tmp_path / "out"
    tokenmill.build(data, model=TINY_MODEL, output=output)
    recipe = output / "recipe.yaml"
    recipe.write_text(recipe.read_text().replace("dedupe: false", "dedupe: true"))
    own = {"model": output / "tokenizer", "template": output / "tokenizer/chat_template.jinja"}
    tokenmill.build(recipe=recipe, output=output, overwrite=True, **own)
    assert len(read_rows(output)) == 1


def test_an_output_that_datasets_has_mapped_is_replaced(output):
    import datasets

    datasets.load_from_disk(output).map(lambda row: {"length": len(row["input_ids"])})
    assert list(output.glob("train/cache-*"))
    put(output / "tokenizer/.DS_Store")
    build(output, overwrite=True)
    assert not list(output.glob("train/cache-*"))


@pytest.mark.parametrize(
    "settings",
    [{"format": "parquet"}, {"format": "jsonl"}, {"trainer": "megatron", "train_on": "all"}],
    ids=str,
)
def test_every_kind_of_output_is_recognised_without_its_checksums(tmp_path, settings):
    build(tmp_path / "out", validation=1, **settings)
    (tmp_path / "out/checksums.json").write_text("damaged")
    build(tmp_path / "out", overwrite=True)
    assert len(read_rows(tmp_path / "out")) == 2


@pytest.mark.parametrize("is_empty", [True, False])
def test_the_folder_keeps_its_mode_and_group(output, is_empty):
    if is_empty:
        shutil.rmtree(output)
        output.mkdir()
    else:
        (output / "train").chmod(0o700)
    group = 4321 if os.geteuid() == 0 else max([os.getegid(), *os.getgroups()])
    for folder in [output, *output.glob("*/")]:
        os.chown(folder, -1, group)
    output.chmod(0o2750)
    build(output, overwrite=True)
    assert (stat.S_IMODE(output.stat().st_mode), output.stat().st_gid) == (0o2750, group)
    assert {file.stat().st_gid for file in output.rglob("*")} == {group}
    assert is_empty or stat.S_IMODE((output / "train").stat().st_mode) == 0o700


def test_the_folder_suggested_for_the_current_one_works_in_a_shell(tmp_path, monkeypatch):
    (here := tmp_path / "my data").mkdir()
    monkeypatch.chdir(here)
    with pytest.raises(TokenmillError) as refusal:
        build(here)
    *_, option, folder = shlex.split(refusal.value.remedy)
    build(folder)
    assert (option, len(read_rows(here / "data"))) == ("-o", 2)
