"""OLMo-core packs an output with the lines that the build prints."""

import pytest
from output.trainers.chats import write_base_model
from output.trainers.peers.predictions import expected, seen_by_trainer

from support.peers import OLMO_CORE

pytestmark = pytest.mark.peers


def test_its_loss_gets_each_trained_token_after_its_own_sample_alone(
    build, run_peer, samples, monkeypatch, tmp_path_factory
):
    large = write_base_model(tmp_path_factory.mktemp("large"), filler_tokens=70_000)
    olmo = {"trainer": "olmo-core", "max_length": 96}
    builds = {
        "plain": build(**olmo),
        "all": build(**olmo, train_on="all"),
        "large": build(**olmo, model=large),
    }
    monkeypatch.setattr("tokenmill._pipeline.write.shards.SHARD_TOKENS", 80)
    builds["sharded"] = sharded = build(**olmo, validation=3, shuffle=True)
    assert len(list(sharded.folder.glob("train/*.csv.gz"))) > 1
    read = run_peer("olmo_core", OLMO_CORE, {n: built.settings for n, built in builds.items()})

    assert seen_by_trainer(read["plain"]["train"]) == expected(builds["plain"], samples)
    everything = expected(builds["all"], samples, trains_all=True)
    assert seen_by_trainer(read["all"]["train"]) == everything
    for split in ("train", "validation"):
        assert seen_by_trainer(read["sharded"][split]) == expected(sharded, samples, split)

    # The two added tokens come after the fillers.
    first_added = samples[0]["input_ids"][0]

    def moved(id_):
        return id_ + 70_000 * (id_ >= first_added)

    wide = [(list(map(moved, ids)), moved(id_)) for ids, id_ in expected(builds["large"], samples)]
    assert seen_by_trainer(read["large"]["train"]) == wide
