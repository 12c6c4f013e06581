"""TRL's copies of real chat templates, each with a small tokenizer that has its markers."""

import re
from functools import cache

import tokenmill
from support.real_models import template_folder, template_text
from support.tiny import TINY_MODEL
from tokenmill._config.labelling import Labelling
from tokenmill._config.reading import Reading
from tokenmill._input.shapes import detect, to_records
from tokenmill._labelling.labeller import Labeller
from tokenmill._tokenizer.encoding import Encoder
from tokenmill._tokenizer.loading import load_model

ALL = sorted(file.stem for file in template_folder().glob("*.jinja"))
STOCK = [name for name in ALL if not name.endswith("_training")]
TWINNED = [name for name in STOCK if f"{name}_training" in ALL]

_SPECIAL = re.compile(
    r"<[|｜][^<>\s'\"]+>|<[^<>\s'\"]+\|>|<\w+_of_\w+>|\[/?(?:INST|TOOL_\w+|ARGS|THINK)\]|</assistant>"
)
# Phi-4-mini builds its role markers from pieces.
_ALWAYS = {"<|user|>", "<|assistant|>", "<|system|>", "<|end|>"}


@cache
def tokenizer_for(name):
    from transformers import PreTrainedTokenizerFast

    text = template_text(name)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=str(TINY_MODEL / "tokenizer.json"),
        bos_token="<s>",
        eos_token="</s>",
        chat_template=text,
    )
    tokenizer.add_tokens(sorted(set(_SPECIAL.findall(text)) | _ALWAYS), special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    return tokenizer


@cache
def _loaded(name):
    model = load_model(tokenizer_for(name))
    return model, Encoder(model)


def labeller_for(name, **settings):
    model, encoder = _loaded(name)
    return Labeller(model, encoder, model.templates, Labelling(**settings))


def records_of(rows):
    converted = to_records(rows, detect(rows, Reading(schema="messages"), "test"))
    assert not converted.invalid
    return dict(enumerate(converted.records))


@cache
def _tiny():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(TINY_MODEL)


def shown(messages, template=None, tools=None, **settings):
    """Each sample as text, with what is trained in brackets."""
    tokenizer = tokenizer_for(template) if template else _tiny()
    texts = []
    for sample in tokenmill.ChatTokenizer(tokenizer, **settings).encode(messages, tools):
        pairs = zip(sample.input_ids, sample.labels, strict=True)
        pieces = [
            tokenizer.decode([n]) if label == -100 else f"⟦{tokenizer.decode([n])}⟧"
            for n, label in pairs
        ]
        texts.append("".join(pieces).replace("⟧⟦", ""))
    return texts
