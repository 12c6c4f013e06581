"""--pack is refused for the model types whose real classes let packed samples see each other."""

import json
import shutil

import pytest
import transformers
from output.trainers.chats import PACKED
from output.trainers.packing.tiny_models import packing_error, tiny_model

import tokenmill

# Some of each kind. `make test-peers` runs every type that transformers has.
SOME_TYPES = [
    *("llama", "gpt2", "falcon", "bloom", "mpt", "mamba", "falcon_mamba", "rwkv", "jamba"),
    *("roberta", "qwen2_vl", "qwen3_vl", "bamba", "lfm2", "qwen3_next"),
]
# These have no tiny model here: they need other inputs or libraries, or their sizes are tied in
# ways that we do not follow.
NOT_RUN = {
    *("blt", "cohere_compass_text", "dbrx", "dots3_note", "dots3_note_text", "gemma3n"),
    *("gemma4_assistant", "gemma4_unified_assistant", "musicgen", "musicgen_melody"),
    *("qwen4_exp", "qwen4_exp_text"),
}
EVERY_TYPE = transformers.models.auto.modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.keys()
# With its kernels, mamba2 keeps samples apart only in the latest transformers. Zamba gives the
# boundaries to its convolution, and not to its scan.
REFUSED_DESPITE_KERNELS = {"mamba2", "zamba"}


@pytest.fixture
def folder_with(base_model, tmp_path):
    def folder_with(config):
        folder = shutil.copytree(base_model, tmp_path / "model", dirs_exist_ok=True)
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    return folder_with


def what_transformers_does(model):
    try:
        return "refused" if packing_error(model) > 0.1 else "packed"
    except ValueError as error:
        if "can't keep packed sequences apart without" not in str(error):
            raise
        return "refused" if model.config.model_type in REFUSED_DESPITE_KERNELS else "flattened"


@pytest.fixture
def what_we_do(build, folder_with):
    def what_we_do(config):
        try:
            built = build(trainer="transformers", model=folder_with(config), **PACKED)
        except tokenmill.TokenmillError as error:
            assert "packed samples would see each other" in error.cause
            return "refused"
        return "flattened" if "flatten=True" in built.settings else "packed"

    return what_we_do


@pytest.mark.parametrize(
    "types",
    [SOME_TYPES, pytest.param(sorted(EVERY_TYPE - NOT_RUN), marks=pytest.mark.sweep)],
    ids=["some", "every"],
)
def test_a_type_is_packed_only_if_its_samples_get_their_own_logits(what_we_do, types):
    ours, theirs = {}, {}
    for name in types:
        model = tiny_model(name)
        theirs[name] = what_transformers_does(model)
        ours[name] = what_we_do(json.loads(model.config.to_json_string()))
    assert ours == theirs
    assert set(theirs.values()) == {"packed", "flattened", "refused"}


@pytest.mark.parametrize(
    ("config", "outcome"),
    [
        ({"model_type": "mamba2"}, "refused"),
        ({"model_type": "llava", "text_config": {"model_type": "mpt"}}, "refused"),
        ({"model_type": "unheard_of", "layer_types": ["linear_attention"]}, "flattened"),
        ({"model_type": "unheard_of", "layer_types": 7, "text_config": []}, "packed"),
    ],
)
def test_the_language_model_and_its_layers_count_too(what_we_do, config, outcome):
    assert what_we_do(config) == outcome


def test_only_packing_for_transformers_own_classes_is_refused(build, folder_with):
    model = folder_with({"model_type": "mamba"})
    for trainer in ("trl", "llamafactory"):
        with pytest.raises(tokenmill.TokenmillError, match="mamba carries a recurrent state"):
            build(model=model, trainer=trainer, **PACKED)
    with pytest.raises(tokenmill.TokenmillError, match="mamba carries a recurrent state"):
        build(model=transformers.AutoTokenizer.from_pretrained(model), **PACKED)
    assert build(model=model).report.samples == 10
    assert build(model=model, force_pack=True, **PACKED).report.packed
    assert build(model=model, trainer="megatron-bridge", **PACKED).report.samples == 10


def test_llamafactory_packs_only_the_hybrids_that_it_patches(build, folder_with):
    settings = {"trainer": "llamafactory", **PACKED}
    built = build(model=folder_with({"model_type": "qwen3_5"}), **settings)
    assert "flash_attn: fa2" in built.report.trainer_settings
    with pytest.raises(tokenmill.TokenmillError, match="recurrent or convolutional"):
        build(model=folder_with({"model_type": "bamba"}), **settings)
