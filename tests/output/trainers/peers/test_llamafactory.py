"""LLaMA-Factory trains on an output with the settings that the build prints."""

import shutil

import pytest
import yaml
from output.trainers.chats import CHATS, PACKED
from output.trainers.tiny_llama import tiny_llama

from support.peers import LLAMAFACTORY

pytestmark = pytest.mark.peers

LAYOUTS = {
    "unpacked": {},
    "padded-left": {"pad": "left", "max_length": 90},
    "packed": PACKED,
    "packed-padded-left": {**PACKED, "pad": "left"},
    "validated": {**PACKED, "validation": 3},
}


def test_it_trains_on_tokenized_path_with_the_loss_of_the_samples_alone(
    build, run_peer, tmp_path, samples, losses_alone
):
    builds = {name: build(trainer="llamafactory", **layout) for name, layout in LAYOUTS.items()}
    model = shutil.copytree(builds["packed"].folder / "tokenizer", tmp_path / "model")
    tiny_llama().save_pretrained(model)
    run = {
        "model_name_or_path": model,
        "template": "default",
        "stage": "sft",
        "finetuning_type": "full",
        "do_train": True,
        "max_steps": 1,
        "learning_rate": 0.0,
        "per_device_train_batch_size": len(CHATS),
        "use_cpu": True,
        "report_to": "none",
    }
    configs = {name: run | yaml.safe_load(built.settings) for name, built in builds.items()}
    configs["validated"]["do_eval"] = True
    metrics = run_peer("llamafactory", LLAMAFACTORY, configs)

    def mean_loss(name, split):
        chats = [chat for row in builds[name].chats_by_row(split) for chat in row]
        trained = sum(label != -100 for chat in chats for label in samples[chat]["labels"])
        return pytest.approx(sum(losses_alone[chat] for chat in chats) / trained, rel=1e-5)

    assert {name: metrics[name]["train_loss"] for name in LAYOUTS} == {
        name: mean_loss(name, "train") for name in LAYOUTS
    }
    assert metrics["validated"]["eval_loss"] == mean_loss("validated", "validation")


def test_its_dpo_stage_trains_on_pairs(build, run_peer, tmp_path):
    rows = [{"prompt": f"Q{n}", "chosen": "Blue.", "rejected": "Red, I think."} for n in range(2)]
    built = build(rows, trainer="llamafactory")
    model = shutil.copytree(built.folder / "tokenizer", tmp_path / "model")
    tiny_llama().save_pretrained(model)
    run = {
        "model_name_or_path": model,
        "template": "default",
        "finetuning_type": "full",
        "do_train": True,
        "max_steps": 1,
        "use_cpu": True,
        "report_to": "none",
    }
    metrics = run_peer("llamafactory", LLAMAFACTORY, {"dpo": run | yaml.safe_load(built.settings)})
    # Before its first step the model equals its reference, which gives a loss of log 2.
    assert metrics["dpo"]["train_loss"] == pytest.approx(0.6931, abs=1e-3)
