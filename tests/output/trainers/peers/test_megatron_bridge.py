"""Megatron-Bridge reads an output with the lines that the build prints."""

import json
import shutil

import pytest
from output.trainers.chats import PACKED
from output.trainers.peers.predictions import expected, seen_by_trainer

from support.peers import MEGATRON_BRIDGE

pytestmark = pytest.mark.peers

LAYOUTS = {
    "packed": PACKED,
    "unpacked": {"max_length": 96},
    "all": {**PACKED, "train_on": "all"},
    "validated": {**PACKED, "validation": 3},
    "by-4": {**PACKED, "sample_multiple": 4},
    "by-6": {**PACKED, "sample_multiple": 6},
}


def test_its_loss_gets_each_trained_token_after_its_own_sample_alone(
    build, run_peer, samples, base_model, tmp_path
):
    # With a pad token that is not the EOS, padding with the wrong one would be noticed.
    model = shutil.copytree(base_model, tmp_path / "model")
    config = model / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"pad_token": "<eos>"}))
    builds = {
        name: build(trainer="megatron-bridge", model=model, **layout)
        for name, layout in LAYOUTS.items()
    }
    request = {name: built.settings for name, built in builds.items()}
    read = run_peer("megatron_bridge", MEGATRON_BRIDGE, request)

    for name, built in builds.items():
        wanted = expected(built, samples, trains_all=name == "all")
        assert seen_by_trainer(read[name]["train"]) == wanted, name
    held = expected(builds["validated"], samples, "validation")
    assert seen_by_trainer(read["validated"]["validation"]) == held

    for multiple in (4, 6):
        sequences = read[f"by-{multiple}"]["train"]
        assert {len(sequence["inputs"]) % multiple for sequence in sequences} == {0}
        # It leaves the padding out of attention. With no padding, the closing line break is only
        # a label, and the EOS before it predicts nothing, so those two are left out too.
        lengths = [len(sample["input_ids"]) for sample in samples]
        attended = sorted(length - 2 * (length % multiple == 1) for length in lengths)
        assert sorted(s["attended"] for s in sequences if s["attended"]) == attended

    # What it left in the output does not stand in the way of the next build.
    assert (builds["packed"].folder / "trainer-cache").is_dir()
    build(trainer="megatron-bridge", output=builds["packed"].folder, overwrite=True, **PACKED)
