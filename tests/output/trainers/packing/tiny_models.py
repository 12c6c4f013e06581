"""A tiny random model of any of transformers' types, and whether it keeps packed samples apart."""

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedConfig,
)

from tokenmill.torch import Collator

# Each model type has its own names for these sizes.
_SIZES = {
    32: "hidden_size d_model n_embd n_embed embedding_dim emb_dim word_embed_proj_dim lru_width "
    "intermediate_size ffn_dim n_inner d_ff dff decoder_ffn_dim encoder_ffn_dim ffn_hidden_size "
    "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size "
    "expert_ffn_hidden_size attention_hidden_size embedding_size intermediate_size_mlp "
    "moe_shared_expert_intermediate_size mamba_d_ssm dense_intermediate_size",
    16: "head_dim kv_channels v_head_dim kv_lora_rank q_lora_rank linear_key_head_dim "
    "linear_value_head_dim hidden_size_per_layer_input qk_head_dim global_head_dim",
    8: "qk_rope_head_dim qk_nope_head_dim rotary_dim mamba_d_state state_size ssm_state_size "
    "chunk_size mamba_chunk_size",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts zero_expert_num",
    2: "num_attention_heads n_head n_heads num_heads num_key_value_heads num_kv_heads "
    "decoder_attention_heads encoder_attention_heads num_experts_per_tok moe_topk moe_k "
    "linear_num_key_heads linear_num_value_heads mamba_n_heads",
    1: "n_group topk_group n_groups",
}
_LAYERS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers")
_WHERE_KNOWN = {"num_key_value_heads": 2, "is_decoder": True, "depth": 1}


# What the sizes above leave wrong, or what a type's default config leaves out.
_LATENT = {"head_dim": 8}
_SPECIAL = {
    **dict.fromkeys(["axk1", "deepseek_v3", "longcat_flash", "youtu"], _LATENT),
    **{name: {"head_dim": 16} for name in ("hunyuan_v1_dense", "hunyuan_v1_moe", "ministral")},
    "deepseek_v2": {"num_experts_per_tok": 2, **_LATENT},
    "dots1": {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "falcon": {"alibi": True},
    "gemma3n_text": {"num_kv_shared_layers": 0, "intermediate_size": 32},
    "gpt_neo": {"attention_types": [[["global", "local"], 4]]},
    "kolibri1_1": {"index_num_heads": 1},
    "lfm2": {"layer_types": ["conv", "full_attention"] * 4},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 4},
    "mamba2": {"num_heads": 4},
    "mimo_v2_flash": {"num_key_value_heads": 1},
    **{
        f"{name}_text": {"hidden_size": 256, "vocab_size": 64}
        for name in ("qwen2_vl", "qwen2_5_vl")
    },
    "reformer": {"axial_pos_embds_dim": [16, 16], "attn_layers": ["local"] * 8},
    "rembert": {"input_embedding_size": 32, "output_embedding_size": 32},
    "xmod": {"default_language": "en_XX"},
    "zamba2": {"layers_block_type": ["linear_attention", "hybrid"] * 4},
    "zaya": {"num_experts_per_tok": 1},
}


def _shrunk(config):
    """The arguments that make this config small. Enough layers stay to have one of each kind."""
    given = config.to_dict()
    sizes = {name: size for size, names in _SIZES.items() for name in names.split()}
    small = {name: size for name, size in sizes.items() if type(given.get(name)) is int}
    small |= {name: 8 for name in _LAYERS if type(given.get(name)) is int and given[name] > 8}
    small |= {name: value for name, value in _WHERE_KNOWN.items() if name in given}
    for name, part in vars(config).items():
        if isinstance(part, PreTrainedConfig):
            small[name] = {"model_type": part.model_type, **_shrunk(part)}
    return small | _SPECIAL.get(config.model_type, {})


def tiny_model(model_type, window=None):
    """With `window`, a type that can have a sliding window gets one of that length."""
    config = AutoConfig.for_model(model_type, **_shrunk(AutoConfig.for_model(model_type)))
    if window and hasattr(text := config.get_text_config(), "sliding_window"):
        text.sliding_window = window
        if hasattr(text, "use_sliding_window") and hasattr(text, "layer_types"):
            text.use_sliding_window, text.layer_types[0] = True, "sliding_attention"
    is_text = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING
    auto = AutoModelForCausalLM if is_text else AutoModelForImageTextToText
    with torch.device("meta"):
        assert auto.from_config(config).num_parameters() < 6e7, "it is not tiny"
    torch.manual_seed(0)
    model = auto.from_config(config, dtype=torch.float32).eval()
    # Some types start with weights of zero, which would hide what a layer lets through.
    for weights in model.parameters():
        if weights.numel() < 1e5:
            weights.data += 0.1 * torch.randn(weights.shape)
    return model


@torch.no_grad()
def packing_error(model):
    """How far a sample's logits are from its logits alone, when it is packed behind another."""
    first, second = list(range(11, 20)), list(range(20, 27))
    row = {"input_ids": first + second, "seq_lengths": [len(first), len(second)]}
    batch = Collator(packed=True)([row])
    del batch["labels"]
    packed = model(**batch).logits[0, len(first) :]
    alone = model(input_ids=torch.tensor([second]), use_cache=False).logits[0]
    return float((packed - alone).abs().max() / alone.std())
