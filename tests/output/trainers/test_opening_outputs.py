"""Our own tools open the outputs that have no `labels` column, and a trainer's lines a store's."""

# ruff: noqa: F811
import re
import shlex
import subprocess
import sys

import pytest
import yaml
from output.trainers.chats import PACKED
from output.trainers.test_trl_and_transformers import trainer_for  # noqa: F401
from output.trainers.tiny_llama import tiny_llama

import tokenmill
from support.command import command  # noqa: F401
from support.s3 import BUCKET, s3_server
from tokenmill.torch import Dataset

OUTPUTS = {
    "megatron-bridge": {**PACKED, "sample_multiple": 4},
    "olmo-core": {"max_length": 96},
    "verl": {},
}
every_output = pytest.mark.parametrize("trainer", OUTPUTS)


@pytest.fixture
def built(build, trainer, monkeypatch):
    monkeypatch.setattr("tokenmill._pipeline.write.shards.SHARD_TOKENS", 150)
    return build(trainer=trainer, **OUTPUTS[trainer])


@every_output
def test_the_dataset_and_the_audit_find_the_samples_labels(built, samples):
    rows = Dataset(built.folder)
    for row, chats in zip(rows, built.chats_by_row(), strict=True):
        trained = [label for chat in chats for label in samples[chat]["labels"] if label != -100]
        is_trained = row["labels"] != -100
        assert (
            row["labels"][is_trained].tolist() == row["input_ids"][is_trained].tolist() == trained
        )
    audit = tokenmill.check(built=built.folder)
    assert audit.warnings == []
    assert audit.tokens == sum(len(sample["input_ids"]) for sample in samples)
    assert audit.trained_tokens == sum(x != -100 for sample in samples for x in sample["labels"])


@every_output
def test_show_marks_the_answer(built, command):
    shown = command("show", built.folder, "--origin", "chats.jsonl:7").out
    assert re.findall("⟦(.*?)⟧", shown) == ["The dog does.<|im_end|>"]


@every_output
def test_every_file_is_checksummed_and_may_be_overwritten(build, built, trainer, command):
    assert command("checksum", built.folder).status == 0
    for file in built.folder.glob("train/*"):
        content = file.read_bytes()
        file.write_bytes(content[:-1])
        assert command("checksum", built.folder).status == 1
        file.write_bytes(content)
    (built.folder / "checksums.json").unlink()
    build(trainer=trainer, output=built.folder, overwrite=True, **OUTPUTS[trainer])


@pytest.mark.parametrize("trainer", ["olmo-core"])
@pytest.mark.parametrize("name", ["token_ids*.npy", "labels_mask*.npy", "*.csv.gz"])
@pytest.mark.parametrize("kept", [0, -5])
def test_a_cut_file_of_arrays_is_an_error(built, name, kept):
    file = min(built.folder.glob(f"train/{name}"))
    file.write_bytes(file.read_bytes()[:kept])
    for read in (Dataset, lambda folder: tokenmill.check(built=folder)):
        with pytest.raises(tokenmill.TokenmillError, match="token_ids_part_0000"):
            read(built.folder)


@pytest.mark.parametrize("trainer", ["olmo-core"])
def test_a_missing_last_shard_is_an_error(built):
    max(built.folder.glob("train/token_ids*.npy")).unlink()
    with pytest.raises(tokenmill.TokenmillError, match="lacks some of its"):
        Dataset(built.folder)


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")):
        yield f"s3://{BUCKET}"


@pytest.mark.parametrize("name", ["trl", "transformers"])
def test_the_printed_lines_train_from_a_store(build, trainer_for, bucket, mean_loss, name):
    built = build(trainer=name, output=f"{bucket}/it's {name}/", **PACKED)
    trainer = trainer_for(built.settings, tiny_llama())
    assert trainer.processing_class.eos_token == "<|im_end|>"
    assert trainer.train().training_loss == pytest.approx(mean_loss, rel=1e-5)


def test_a_trainer_that_needs_a_local_folder_is_told_how_to_make_one(
    build, bucket, tmp_path, command
):
    built = build(trainer="llamafactory", output=f"{bucket}/it's out")
    [line] = [line for line in built.report.trainer_settings if line.startswith("# python")]
    copy = [sys.executable, *shlex.split(line)[2:]]
    subprocess.run(copy, cwd=tmp_path, check=True)
    assert command("checksum", yaml.safe_load(built.settings)["tokenized_path"]).status == 0
    # An earlier copy is never mixed with a later one.
    assert b"FileExistsError" in subprocess.run(copy, cwd=tmp_path, capture_output=True).stderr


@pytest.mark.parametrize("trainer", ["axolotl", "megatron", *OUTPUTS])
def test_no_setting_of_such_a_trainer_names_the_store(build, bucket, trainer):
    built = build(trainer=trainer, output=f"{bucket}/{trainer}", max_length=96, train_on="all")
    assert [line[:8] for line in built.report.trainer_settings if "s3:" in line] == ["# python"]
    assert f"local-{trainer}/" in built.settings
