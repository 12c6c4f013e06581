import shutil

import pytest
import yaml
from trainers.chats import CHATS, PACKED
from trainers.tiny_llama import tiny_llama

pytestmark = pytest.mark.peers

REQUIREMENTS = [
    "llamafactory==0.9.5",
    "accelerate==1.11.0",
    "antlr4-python3-runtime==4.9.3",
    "datasets==4.0.0",
    "dill==0.3.8",
    "einops==0.8.2",
    "fsspec==2025.3.0",
    "httpcore==1.0.9",
    "httpx==0.29.0",
    "huggingface_hub==1.33.0",
    "kernels==0.12.3",
    "multiprocess==0.70.16",
    "omegaconf==2.3.0",
    "peft==0.18.1",
    "tokenizers==0.22.2",
    "transformers==5.6.0",
    "trl==0.24.0",
]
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
    metrics = run_peer("llamafactory", REQUIREMENTS, configs)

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
    metrics = run_peer("llamafactory", REQUIREMENTS, {"dpo": run | yaml.safe_load(built.settings)})
    # Before its first step the model equals its reference, which gives a loss of log 2.
    assert metrics["dpo"]["train_loss"] == pytest.approx(0.6931, abs=1e-3)
