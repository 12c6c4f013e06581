"""llama-cookbook reads an output with the settings that the build prints."""

import shlex

import pytest

pytestmark = pytest.mark.peers

REQUIREMENTS = [
    "llama-cookbook==0.0.5.post1",
    "accelerate==1.11.0",
    "fire==0.7.1",
    "peft==0.21.2",
    "termcolor==3.4.0",
]


@pytest.mark.parametrize("validation", [None, 2])
def test_its_loader_gives_each_split_its_own_whole_samples(
    build, run_peer, tmp_path, samples, validation
):
    built = build(trainer="llama-cookbook", validation=validation)
    module, options = built.settings.split("# Options:")
    (tmp_path / "rows.py").write_text(module)
    typed = shlex.split(options, comments=True)
    request = {"options": typed, "tokenizer": built.folder / "tokenizer"}
    read = run_peer("llama_cookbook", REQUIREMENTS, request)

    train = [samples[chat] for [chat] in built.chats_by_row()]
    held = [samples[chat]["input_ids"] for [chat] in built.chats_by_row("validation")]
    assert sorted(read["train"], key=str) == sorted(train, key=str)
    assert read["validation"] == held
    assert len(held) == (validation or 0)
    assert read["run_validation"] is bool(validation)
