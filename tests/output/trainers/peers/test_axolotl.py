"""Axolotl reads an output with the settings that the build prints."""

import shutil

import pytest
import yaml
from output.trainers.peers.predictions import expected, seen_by_trainer
from transformers import LlamaConfig

from support.peers import AXOLOTL

pytestmark = pytest.mark.peers

LAYOUTS = {
    "plain": {},
    "validated": {"validation": 3, "max_length": 96},
    "parquet": {"format": "parquet", "validation": 3},
    "jsonl": {"format": "jsonl", "pad": "left", "max_length": 96},
}


def test_its_loss_gets_each_trained_token_of_the_latest_build(
    build, run_peer, samples, base_model, tmp_path
):
    model = shutil.copytree(base_model, tmp_path / "model")
    LlamaConfig().save_pretrained(model)
    run = {
        "base_model": model,
        "learning_rate": 1e-4,
        "micro_batch_size": 1,
        "gradient_accumulation_steps": 1,
        "dataset_num_proc": 1,
    }
    builds = {name: build(trainer="axolotl", **layout) for name, layout in LAYOUTS.items()}
    configs = {name: run | yaml.safe_load(built.settings) for name, built in builds.items()}
    read = run_peer("axolotl", AXOLOTL, configs)
    for name, built in builds.items():
        for split in built.report.splits:
            assert seen_by_trainer(read[name][split]) == expected(built, samples, split), name
        assert read[name]["vocabulary_size"] == max(samples[0]["input_ids"]) + 1

    # The config stays as it was, and only the data changes.
    folder = builds["plain"].folder
    assert list(folder.glob("trainer-cache/*/*.arrow"))
    again = build(trainer="axolotl", train_on="all", output=folder, overwrite=True)
    read = run_peer("axolotl", AXOLOTL, {"plain": configs["plain"]})
    assert seen_by_trainer(read["plain"]["train"]) == expected(again, samples, trains_all=True)
