"""Small tokenizers, trained here, and folders that hold them."""

import io
import json
import random
from functools import cache

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

END = "<|endoftext|>"
_TEXT = (
    "the cat sat on The mat, it's they'RE 12 345 2024 hello world! def f(x): return \n \n\n \t "
    'café cafe\u0301 你好 世界 नमस्ते 👍 <b> [x] "quoted" back\\slash and a an Hello World.  '
)


def corpus():
    rng = random.Random(0)
    return [" ".join(rng.choices(_TEXT.split(" "), k=12)) for _ in range(400)]


def write(folder, **files):
    """`tokenizer_config={...}` writes tokenizer_config.json, and `merges_txt="..."` merges.txt."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if isinstance(content, dict):
            (folder / f"{name}.json").write_text(json.dumps(content, ensure_ascii=False), "utf-8")
        else:
            path = folder / ".".join(name.rsplit("_", 1))
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def entry(content, **flags):
    off = dict.fromkeys(["lstrip", "rstrip", "normalized", "single_word"], False)
    return {"content": content, "special": True} | off | flags


@cache
def _byte_level():
    tokenizer = Tokenizer(models.BPE())
    # Trained across words and digits, so that every difference in splitting changes the ids.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=600,
        special_tokens=[END, "<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(corpus(), trainer)
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 1)]
    )
    tokenizer.add_special_tokens(["<|turn|>"])
    tokenizer.add_tokens(["<think>"])
    return tokenizer.to_str()


def byte_level():
    """600 tokens, then <|turn|> and <think>. No tokenizer class would build this pipeline."""
    return json.loads(_byte_level())


def vocab_and_merges():
    model = byte_level()["model"]
    merges = "".join(f"{left} {right}\n" for left, right in model["merges"])
    return {"vocab": model["vocab"], "merges_txt": f"#version: 0.2\n{merges}"}


@cache
def sentencepiece(model_type, **options):
    from sentencepiece import SentencePieceTrainer

    file = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(corpus()),
        model_writer=file,
        model_type=model_type,
        vocab_size=400 if options.get("byte_fallback") else 100,
        hard_vocab_limit=False,
        minloglevel=2,
        num_threads=1,
        **options,
    )
    return file.getvalue()
