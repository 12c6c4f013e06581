"""Settings with which a trainer would train wrongly are refused."""

import pytest
from output.trainers.chats import PACKED

import tokenmill

BRIDGE = {"trainer": "megatron-bridge", **PACKED}


@pytest.mark.parametrize(
    ("settings", "cause", "remedy"),
    [
        ({"trainer": "axolotl", **PACKED}, "axolotl packs for itself", "Leave out --pack"),
        ({"trainer": "llama-cookbook", **PACKED}, "packs for itself", "trl, llamafactory"),
        ({"trainer": "megatron", **PACKED}, "megatron packs for itself", "Leave out --pack"),
        ({"trainer": "megatron", "format": "jsonl"}, "cannot read --format jsonl", "Leave out"),
        ({"trainer": "llamafactory", "format": "parquet"}, "--format parquet", "Leave out"),
        ({"trainer": "megatron", "pad": "right", "max_length": 8}, "for text", "Leave out --pad."),
        ({"trainer": "torchtune", "pad": "left", "max_length": 8}, "for text", "--pad right"),
        (
            {"trainer": "llamafactory", "pack": True, "max_length": 100},
            "not a multiple of 8",
            "--max-length 96",
        ),
        ({"trainer": "verl", **PACKED}, "verl packs for itself", "megatron-bridge"),
        ({"trainer": "olmo-core", **PACKED}, "olmo-core packs for itself", "Leave out --pack"),
        ({"trainer": "olmo-core"}, "rows of a fixed length", "--max-length"),
        ({"trainer": "megatron-bridge"}, "rows of a fixed length", "--max-length"),
        ({**BRIDGE, "format": "jsonl"}, "cannot read --format jsonl", "Leave out"),
        ({**BRIDGE, "pad": "right"}, "for text", "Leave out --pad."),
        ({**BRIDGE, "keep_column": ["id"]}, "cannot add columns", "verl"),
        ({"sample_multiple": 4}, "pads the samples of packed rows", "Add --pack"),
        ({"trainer": "verl", "sample_multiple": 4}, "verl packs for itself", "Leave it out"),
        ({**PACKED, "sample_multiple": 5}, "96 is not a multiple", "--max-length 95"),
        ({**PACKED, "sample_multiple": 128}, "96 is not a multiple", "--max-length 128"),
        ({**PACKED, "trainer": "llamafactory", "sample_multiple": 5}, "96 is not", "length 80"),
        ({**BRIDGE, "sample_multiple": 96}, "no row has room", "Raise --max-length"),
        ({**BRIDGE, "sample_multiple": 4, "overflow": "wrap"}, "one token more", "split"),
        ({"pack": True}, "--pack needs a length", "--max-length"),
        ({"pad": "right"}, "--pad needs a length", "--max-length"),
    ],
)
def test_what_would_train_wrongly_is_refused_before_any_file_is_opened(
    tmp_path, settings, cause, remedy
):
    with pytest.raises(tokenmill.TokenmillError) as refusal:
        tokenmill.build(
            tmp_path / "absent.jsonl",
            model=tmp_path / "absent",
            output=tmp_path / "out",
            **settings,
        )
    assert cause in refusal.value.cause
    assert remedy in refusal.value.remedy
    assert list(tmp_path.iterdir()) == []


def test_megatron_refuses_chats_whose_prompts_are_not_to_be_trained(build):
    with pytest.raises(tokenmill.TokenmillError, match="--train-on all"):
        build(trainer="megatron")


def test_llamafactory_takes_any_length_when_not_packed(build):
    assert build(trainer="llamafactory", max_length=99, pad="right").report.samples == 10
