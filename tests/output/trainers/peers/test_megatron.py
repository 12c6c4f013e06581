"""Megatron reads an output with the options that the build prints."""

import shlex

import pytest
from output.trainers.chats import CHATS, write_base_model, write_chats

from support.peers import MEGATRON

pytestmark = pytest.mark.peers


@pytest.fixture
def read_by_megatron(build, run_peer):
    def read(**settings):
        built = build(trainer="megatron", train_on="all", **settings)
        return run_peer("megatron", MEGATRON, shlex.split(built.settings, comments=True))

    return read


def test_the_files_are_those_that_its_own_writer_makes(read_by_megatron, samples):
    ids = [sample["input_ids"] for sample in samples]
    read = read_by_megatron()
    assert read["train"] == [{"samples": ids, "dtype": "uint16", "same_as_own": True}]
    assert read["vocabulary_size"] == max(ids[0]) + 1
    # What attends to itself is a piece of one sample, and some rows have several.
    pieces = [piece for row in read["rows"] for piece in row]
    assert len(pieces) > len(read["rows"])
    for piece in pieces:
        assert any(s[at : at + len(piece)] == piece for s in ids for at in range(len(s)))


def test_a_large_vocabulary_is_stored_in_32_bits(read_by_megatron, tmp_path_factory):
    model = write_base_model(tmp_path_factory.mktemp("large"), filler_tokens=70_000)
    [file] = read_by_megatron(model=model)["train"]
    assert (file["dtype"], file["same_as_own"]) == ("int32", True)
    assert file["samples"][0][0] > 70_000


def test_it_blends_the_sources_in_the_shares_of_the_mix(read_by_megatron, samples, tmp_path):
    for name, chats in {"a": CHATS[:4], "b": CHATS[4:8], "held": CHATS[9:]}.items():
        write_chats(tmp_path / f"{name}.jsonl", chats)
    (tmp_path / "mix.yaml").write_text(
        "sources: [{path: a.jsonl, repeat: 3}, {path: b.jsonl},"
        " {path: held.jsonl, split: validation}]\nvalidation_by: row"
    )
    read = read_by_megatron(recipe=tmp_path / "mix.yaml")
    ids = [sample["input_ids"] for sample in samples]
    assert [file["samples"] for file in read["train"]] == [ids[:4], ids[4:8]]
    assert [file["samples"] for file in read["validation"]] == [ids[9:]]
    a, b = 3 * sum(map(len, ids[:4])), sum(map(len, ids[4:8]))
    assert read["shares"] == pytest.approx([a / (a + b), b / (a + b)], abs=0.002)
