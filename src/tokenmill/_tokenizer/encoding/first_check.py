"""Compares our encoder with the `tokenizers` library, the first time that it meets a tokenizer.

Loading a large tokenizer into the library takes a second or two, so success is remembered.
"""

import os
from contextlib import suppress
from pathlib import Path
from random import Random

from tokenmill._base import core
from tokenmill._base.errors import RowError
from tokenmill._base.fingerprint import fingerprint
from tokenmill._base.model import Model
from tokenmill._tokenizer.decoder import Decoder
from tokenmill._tokenizer.encoding.encoder import Encoder

HARD_TEXTS = (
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
# A smaller file loads so quickly that it is checked every time.
_SMALLEST_REMEMBERED = 1 << 20


def first_difference(model: Model, encoder: Encoder) -> str | None:
    """Return a text that the two encode differently, if there is one."""
    if not (core.native and encoder.may_be_native):
        return None
    import tokenizers

    binary = Path(core.native.__file__ or "").read_bytes()
    key = fingerprint(model.tokenizer_json, binary, tokenizers.__version__)
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    record = Path(cache, "tokenmill", "checked", key)
    if os.access(record, os.F_OK) or not encoder.native():
        return None
    decoder, random = Decoder(model.tokenizer_json), Random(0)
    added = [token.content for token in model.added_tokens]
    texts = [*HARD_TEXTS, *(f"{t}one{t} two\n{t}  " for t in added[:8] + added[-8:])]
    texts += (
        decoder.text_of(random.choices(range(model.vocabulary_size), k=50)) for _ in range(40)
    )
    library = Encoder(model, use_core=False)
    for text in texts:
        with suppress(RowError):
            if encoder.lists([text]) != library.lists([text]):
                return text
    if len(model.tokenizer_json) >= _SMALLEST_REMEMBERED:
        with suppress(OSError):
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()
    return None
