"""Real processors, built from their classes around the example tokenizer, and rows for them."""

import transformers as hf
from PIL import Image

from support.tiny import TINY_MODEL, chat

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role + '\\n' }}{% for p in m.content %}"
    "{{ '<image>' if p.type == 'image' else p.text }}{% endfor %}<|im_end|>{% endfor %}"
    "{{ '<|im_start|>assistant\\n' if add_generation_prompt }}"
)
SIZE = {"height": 16, "width": 16}
ONE = chat("<image>What?", "Red.") | {"images": ["a.png"]}
TWO = chat("<image>What?", "Red.", "And<image>?", "Blue.") | {"images": ["a.png", "b.png"]}


def save_images(folder):
    Image.new("RGB", (16, 16), "red").save(folder / "a.png")
    Image.new("RGB", (64, 24), "blue").save(folder / "b.png")


def save_processor(folder, name):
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
    made.save_pretrained(folder / name)
    return folder / name
