"""Real processors, built from their classes around the example tokenizer, tiny models, and rows."""

import numpy as np
import torch
import transformers as hf
from PIL import Image
from tokenizers import processors

from support.real_models import template_text
from support.tiny import TINY_MODEL, chat

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role + '\\n' }}{% for p in m.content %}"
    "{{ '<image>' if p.type == 'image' else p.text }}{% endfor %}<|im_end|>{% endfor %}"
    "{{ '<|im_start|>assistant\\n' if add_generation_prompt }}"
)
QWEN = {"qwen2_vl": "Qwen2VL", "qwen2_5_vl": "Qwen2_5_VL", "qwen3_vl": "Qwen3VL"}
SIZE = {"height": 16, "width": 16}
ONE = chat("<image>What?", "Red.") | {"images": ["a.png"]}
TWO = chat("<image>What?", "Red.", "And<image>?", "Blue.") | {"images": ["a.png", "b.png"]}


def save_images(folder):
    Image.new("RGB", (16, 16), "red").save(folder / "a.png")
    Image.new("RGB", (64, 24), "blue").save(folder / "b.png")


def save_noise(folder):
    """Images in which every patch differs, so that a patch in the wrong place changes the loss."""
    for name, shape in {"a.png": (16, 24, 3), "b.png": (40, 16, 3)}.items():
        pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        Image.fromarray(pixels).save(folder / name)


def save_processor(folder, name):
    made = _qwen_processor(name) if name in QWEN else _processor(name)
    made.save_pretrained(folder / name)
    return folder / name


def _processor(name):
    tokenizer = hf.AutoTokenizer.from_pretrained(TINY_MODEL)
    tokenizer.add_tokens(["<image>", "<global-img>"], special_tokens=True)
    tokenizer.chat_template = None
    square = hf.SiglipImageProcessorPil(size=SIZE)
    if name == "llava":
        made = hf.LlavaProcessor(square, tokenizer, 4, "full", TEMPLATE)
    elif name == "tiled":
        tiles = hf.Idefics3ImageProcessorPil(
            size={"longest_edge": 32}, max_image_size={"longest_edge": 16}
        )
        made = hf.Idefics3Processor(tiles, tokenizer, 4, TEMPLATE)
    else:
        square.image_seq_length = 16
        made = hf.PaliGemmaProcessor(square, tokenizer)
    return made


def _qwen_processor(name):
    tokenizer = hf.AutoTokenizer.from_pretrained(TINY_MODEL)
    marks = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
    tokenizer.add_tokens(marks, special_tokens=True)
    tokenizer.chat_template = None
    # Like Qwen's, it adds no BOS.
    tokenizer.backend_tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    images = hf.Qwen2VLImageProcessor(patch_size=4, min_pixels=64, max_pixels=4096)
    videos = hf.Qwen3VLVideoProcessor() if name == "qwen3_vl" else hf.Qwen2VLVideoProcessor()
    # Qwen2-VL and Qwen2.5-VL have one template.
    template = template_text("qwen3_vl" if name == "qwen3_vl" else "qwen2_5_vl")
    return getattr(hf, f"{QWEN[name]}Processor")(images, tokenizer, videos, chat_template=template)


def tiny_vision_model(folder, seed=0):
    """For a folder of `save_processor`. Its weights are large, so that every input matters."""
    image_token_id = hf.AutoProcessor.from_pretrained(folder).image_token_id
    small = {"hidden_size": 32, "intermediate_size": 32, "initializer_range": 0.3}
    layers = {"num_hidden_layers": 2, "num_attention_heads": 2}
    text = small | layers | {"vocab_size": 1024, "bos_token_id": None, "eos_token_id": None}
    torch.manual_seed(seed)
    if folder.name == "llava":
        config = hf.LlavaConfig(
            vision_config=hf.SiglipVisionConfig(image_size=16, patch_size=4, **small, **layers),
            text_config=hf.LlamaConfig(**text),
            image_token_index=image_token_id,
            vision_feature_select_strategy="full",
            vision_feature_layer=-1,
        )
        return hf.LlavaForConditionalGeneration(config)
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    vision = {"depth": 1, "num_heads": 2, "patch_size": 4, "embed_dim": 32, "out_hidden_size": 32}
    config = getattr(hf, f"{QWEN[folder.name]}Config")(
        text_config=text | {"num_key_value_heads": 2, "head_dim": 16, "rope_parameters": rope},
        vision_config=small | vision | {"deepstack_visual_indexes": [0], "window_size": 16},
        image_token_id=image_token_id,
    )
    return getattr(hf, f"{QWEN[folder.name]}ForConditionalGeneration")(config)
