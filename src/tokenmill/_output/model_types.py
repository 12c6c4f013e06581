"""Which of transformers' model types keep packed samples apart.

The lists come from transformers 5.27. The tests run a tiny model of each type, packed and alone.
"""

from tokenmill._base.model import Architecture

# Each reason completes the sentence "transformers' mamba ...".
_TYPES_THAT_MIX = {
    "carries a recurrent state from one sample to the next": """
        falcon_mamba jamba mamba mamba2 minimax recurrent_gemma rwkv xlstm zamba
    """,
    "mixes neighbouring tokens outside attention": """
        blt deepseek_v4 inkling_text zaya
    """,
    "does not find the samples' boundaries in position_ids": """
        bart big_bird bigbird_pegasus blenderbot blenderbot-small bloom camembert cosmos3_edge
        cpmant data2vec-text ernie4_5_vl_moe glm46v glm4v glm4v_moe glm_ocr glmga hunyuan_vl
        marian mbart megatron-bert mpt mvp openai-gpt paddleocr_vl paligemma pegasus plbart
        prophetnet qwen2_5_omni qwen2_5_omni_thinker qwen2_5_vl qwen2_vl reformer rembert
        roberta roberta-prelayernorm roformer trocr xlm xlm-roberta xlm-roberta-xl xlnet xmod
    """,
}
_REASONS = {name: why for why, names in _TYPES_THAT_MIX.items() for name in names.split()}

# Their recurrent or convolutional layers pass the boundaries to kernels that take one flat row.
# Not all of their configs have layer_types.
_HYBRID_TYPES = """
    bailing_hybrid bamba falcon_h1 glm5_next granitemoehybrid inkling2_loop_text inkling2_text
    kimi_linear lara_mini lfm2 lfm2_moe lfm3 nemotron_h olmo_hybrid qwen3_5 qwen3_5_moe
    qwen3_5_moe_text qwen3_5_text qwen3_next qwen4 qwen4_exp qwen4_exp_text qwen4_moe
    qwen4_moe_text qwen4_text zamba2
"""
_HYBRID_LAYERS = {"conv", "hybrid", "hybrid_sliding", "linear_attention", "mamba"}


def why_samples_mix(architecture: Architecture) -> str | None:
    mixing = (name for name in architecture.model_types if name in _REASONS)
    return next((f"transformers' {name} {_REASONS[name]}" for name in mixing), None)


def is_hybrid(architecture: Architecture) -> bool:
    """Whether it has recurrent or convolutional layers beside those of attention."""
    is_listed = not set(architecture.model_types).isdisjoint(_HYBRID_TYPES.split())
    return is_listed or not _HYBRID_LAYERS.isdisjoint(architecture.layer_types)
