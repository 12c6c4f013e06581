"""Every file format holds the same rows, and each trainer gets its columns."""

import json
import shutil

import datasets
import pytest
import yaml
from output.trainers.chats import CHATS, PACKED, write_chats

USUAL = ["input_ids", "attention_mask", "labels"]


def load(built):
    """Loads the output by running the line that the build prints."""
    [line] = [line for line in built.report.trainer_settings if line.startswith("data = ")]
    return eval(line.removeprefix("data = "), {"datasets": datasets})


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
@pytest.mark.parametrize("layout", [{}, PACKED, {"pad": "right", "max_length": 96}])
def test_every_format_holds_the_same_rows(build, format, layout):
    arrow = load(build(validation=2, **layout))
    other = load(build(validation=2, format=format, **layout))
    assert list(other) == ["train", "validation"]
    for split in arrow:
        assert other[split].to_list() == arrow[split].to_list()


@pytest.mark.parametrize("format", ["arrow", "parquet", "jsonl"])
def test_rows_keep_their_order_through_many_shards(build, samples, monkeypatch, format):
    monkeypatch.setattr("tokenmill._pipeline.write.shards.SHARD_TOKENS", 60)
    built = build(format=format)
    assert len(list(built.folder.glob("train/data-*"))) > 3
    assert load(built)["train"].to_list() == samples


@pytest.mark.parametrize(
    ("trainer", "layout", "columns"),
    [
        ("trl", {}, ["input_ids", "labels"]),
        ("trl", PACKED, ["input_ids", "labels", "seq_lengths"]),
        ("transformers", {}, USUAL),
        ("transformers", PACKED, ["input_ids", "labels", "position_ids"]),
        ("llamafactory", {}, USUAL),
        ("llamafactory", PACKED, [*USUAL, "position_ids"]),
        ("axolotl", {}, USUAL),
        ("llama-cookbook", {}, USUAL),
        ("verl", {}, ["input_ids", "labels"]),
        ("torchtune", {}, ["tokens", "labels"]),
        ("torchtune", PACKED, ["tokens", "labels", "input_pos", "seq_lens"]),
    ],
)
def test_each_trainer_gets_its_columns(build, trainer, layout, columns):
    folder = build(trainer=trainer, **layout).folder
    assert datasets.load_from_disk(folder)["train"].column_names == columns


def test_llamafactory_numbers_the_samples_of_a_row_from_one(build, samples):
    built = build(trainer="llamafactory", **PACKED)
    rows = datasets.load_from_disk(built.folder)["train"]
    for row, chats in zip(rows, built.chats_by_row(), strict=True):
        numbers = [n for n, chat in enumerate(chats, 1) for _ in samples[chat]["input_ids"]]
        assert row["attention_mask"] == numbers + [0] * (96 - len(numbers))


def test_the_fingerprint_follows_the_content(build, tmp_path):
    def fingerprint(*data, **settings):
        return datasets.load_from_disk(build(*data, **settings).folder)["train"]._fingerprint

    fewer = write_chats(tmp_path / "fewer.jsonl", CHATS[1:])
    assert fingerprint() == fingerprint()
    others = [fingerprint(fewer), fingerprint(train_on="all"), fingerprint(**PACKED)]
    assert len({fingerprint(), *others}) == 4


def test_axolotl_is_told_both_splits_and_the_length(build):
    built = build(trainer="axolotl", validation=2, max_length=2048)
    entry = {"split": "train", "type": None}
    assert yaml.safe_load(built.settings) == {
        "datasets": [{"path": f"{built.folder}/train", **entry}],
        "test_datasets": [{"path": f"{built.folder}/validation", **entry}],
        "tokenizer_config": f"{built.folder}/tokenizer",
        "dataset_prepared_path": f"{built.folder}/trainer-cache",
        "sequence_len": 2048,
    }


def test_axolotl_users_hear_of_its_length_limit_when_the_build_has_none(build):
    assert "Set sequence_len" in build(trainer="axolotl").settings


def test_other_trainers_are_told_of_a_stop_id_that_the_model_lacks(
    build, samples, base_model, tmp_path
):
    model, stop = shutil.copytree(base_model, tmp_path / "model"), max(samples[0]["input_ids"])
    for own, is_told in [([0], True), ([0, stop], False)]:
        (model / "generation_config.json").write_text(json.dumps({"eos_token_id": own}))
        settings = build(trainer="axolotl", model=model, eos_token=None).settings
        assert (f'"eos_token_id": [{stop}, 0]' in settings) == is_told
