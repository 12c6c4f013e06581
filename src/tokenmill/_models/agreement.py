"""Whether a tokenizer.json encodes hard text as a transformers tokenizer does."""

from typing import Any

from tokenmill._models.document import Document

_HARD_TEXTS = (
    "",
    " ",
    "Hello, World! It's 12345.678; they'RE  here.",
    "  leading and trailing  ",
    "tabs\tand\r\nlines\n\n\n    indented\n",
    "def f(x):\n        return {'a': x[0] // 2}  # camelCase snake_case",
    "é e\u0301 ﬁ Ａ１ ß İ \u00a0\u2028\u200b\u3000",
    "你好，世界。こんにちは 한국어 مرحبا नमस्ते ไทย Привет",
    "👩\u200d👩\u200d👧 🇫🇷 \U00020000 \x00\x7f\ufffd",
    "▁already ▁▁marked Ġ ##sub <0x41> <b>",
    "a" * 300 + " " * 40 + "=" * 70,
)


def first_disagreement(document: Document, tokenizer: Any) -> str | None:
    from tokenizers import Tokenizer

    candidate = Tokenizer.from_buffer(document.to_json())
    added = list(document.added)
    # Every added token's id is checked, and how a few of them treat their neighbours.
    few = dict.fromkeys([*tokenizer.all_special_tokens[:16], *added[:8], *added[-8:]])
    neighbours = [f"{t}one{t} two {t}\nthree\n{t}{t}  " for t in few]
    for text in [*_HARD_TEXTS, *neighbours, *added]:
        for framed in (False, True):
            expected = tokenizer.encode(text, add_special_tokens=framed)
            if candidate.encode(text, add_special_tokens=framed).ids != list(expected):
                return text
    return None
