"""verl reads an output with the class and the options that the build prints."""

import shlex

import pytest
from output.trainers.peers.predictions import expected, seen_by_trainer

from support.peers import VERL

pytestmark = pytest.mark.peers

LAYOUTS = {
    "plain": {},
    "all": {"train_on": "all", "format": "jsonl", "max_length": 10_000},
    "validated": {"validation": 3, "format": "parquet"},
}


def test_its_loss_gets_each_trained_token_after_its_own_sample_alone(build, run_peer, samples):
    builds = {name: build(trainer="verl", **layout) for name, layout in LAYOUTS.items()}
    request = {}
    for name, built in builds.items():
        program, options = built.settings.split("# Options:")
        request[name] = {"rows.py": program, "options": shlex.split(options, comments=True)}
    plain = request["plain"]
    request["few"] = {**plain, "options": [*plain["options"], "data.train_max_samples=4"]}
    read = run_peer("verl", VERL, request)

    for name, built in builds.items():
        wanted = expected(built, samples, trains_all=name == "all")
        assert seen_by_trainer(read[name]["train"]) == wanted, name
    held = expected(builds["validated"], samples, "validation")
    assert seen_by_trainer(read["validated"]["validation"]) == held
    assert read["plain"]["validation"] is None
    assert len(read["few"]["train"]) == 4
