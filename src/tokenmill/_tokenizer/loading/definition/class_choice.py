"""Works out which tokenizer class AutoTokenizer would choose for a folder."""

from tokenmill._tokenizer.loading.files import Json

GENERIC = "TokenizersBackend"

_MODEL_TYPES = {
    GENERIC: """
        EvollaModel arctic aria beam bigbird_pegasus canary chatlm cohere_asr ernie4_5 ernie4_5_moe
        flex_olmo fuyu glm glm4 glm4_moe glm4_moe_lite glm4v glm4v_moe glm_image glmasr got_ocr2
        gpt_bigcode gradium_phonon_tts granite granitemoe granitemoehybrid granitemoeshared
        h2ovl_chat hyperclovax hyperclovax_vlm internlm2 internlm3 iquestcoder jamba kimi_k25
        kimi_linear kosmos-2 llava llava_next mimo_v2_flash minicpm3 minicpm_ocr minicpmv
        minicpmv4_6 minicpmv4_7 minimax_m2 ministral ministral3 mistral mistral3 mistral_large4
        mixtral modernbert modernbert-decoder molmo molmo2 nemo_speechlm nemotron nvfp4
        nystromformer olmo2 olmo3 olmo_hybrid omniasr opencua openvla paddleocr_vl pegasus_x
        persimmon phi3 phi3_v phimoe pix2struct pixtral pocket_tts smolvlm stablelm step3_vl umt5
        vipllava voxtral voxtral_realtime xlm-roberta-xl
    """,
    "BertTokenizer": "bert distilbert electra",
    "CohereTokenizer": "aya_vision cohere cohere2",
    "GemmaTokenizer": "gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text recurrent_gemma",
    "GPT2Tokenizer": "codegen dbrx gpt2 gpt_neo gptj hyperclovax_vision_v2 opt phi starcoder2",
    "GPTNeoXTokenizer": "falcon_mamba gpt_neox mamba mamba2 mpt olmo olmoe rwkv",
    "Qwen2Tokenizer": "qwen2 qwen2_5_vl qwen2_moe qwen2_vl qwen3 qwen3_moe qwen3_next qwen3_vl",
    "Qwen3_5Tokenizer": "qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text qwen4_exp",
    "RobertaTokenizer": "bart roberta",
    "Siglip2Tokenizer": "siglip2",
    "T5Tokenizer": "mt5 t5",
}
# The class for each `model_type` of config.json. GENERIC overrules the class that a folder names.
REGISTERED = {kind: name for name, kinds in _MODEL_TYPES.items() for kind in kinds.split()}
# These model types overrule it too, because their published folders name the wrong class.
OVERRULING = {
    "hyperclovax_vision_v2",
    "qwen2",
    "qwen3_5",
    "qwen3_5_moe",
    "qwen3_5_moe_text",
    "qwen4_exp",
    "siglip2",
}


def has_custom_code(tokenizer_config: Json) -> bool:
    auto_map = tokenizer_config.get("auto_map")
    return bool(auto_map.get("AutoTokenizer") if isinstance(auto_map, dict) else auto_map)


def choose_class(tokenizer_config: Json, model_config: Json, tokenizer_json: bytes) -> str | None:
    """The class's name under `trust_remote_code=False`. None if only transformers can tell."""
    model_type = str(model_config.get("model_type") or "")
    registered = REGISTERED.get(model_type)
    declared = tokenizer_config.get("tokenizer_class") or model_config.get("tokenizer_class")
    if not declared:
        return GENERIC if model_type in ("", "llama") else registered
    name = str(declared).removesuffix("Fast")
    if has_custom_code(tokenizer_config):
        return name
    if registered == GENERIC or model_type in OVERRULING:
        return registered
    if name == "LlamaTokenizer" and b'"ByteLevel"' in tokenizer_json:
        return GENERIC
    return name
