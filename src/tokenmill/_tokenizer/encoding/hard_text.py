"""Text on which encoders are likely to differ. A native one must match the reference on it."""

from tokenmill._base.model import Model

_FRAGMENTS = [
    "It's DON'T we'LL I'M they'Re o'clock l'été ſ'ſ",
    "1 12 123 1234 1234567 3.14159 -0.5e10 ١٢٣٤ ４５６７ ½ Ⅷ x²",
    "a  b   c\t\td \t e\r\nf\n\n\ng \n h\r\r \n\n  i\u00a0j\u2028k\u3000l\u0085m\x0b\x0c\x1c\x1f",
    "def f(x):\n    return {'a': [x**2, ...]}  # ===>\n\n\t\t</div>\\n /usr/bin//x\n/",
    "你好，世界。日本語のテキスト、한국어 문장 𠜎𠜱 ไทยไม่มีช่องว่าง",
    "e\u0301 \u0301e a\u0323\u0307 \u1112\u1161\u11ab Å \u212b ﬁ \u0958 नमस्ते مَرْحَبًا Привет",
    "👩\u200d👩\u200d👧 🇯🇵🇫🇷 👍🏽 ❤\ufe0f \u200b\u200e\ufeff\ufffd\ue000\U0010fffd \x00\x01\x7f",
    "camelCaseWord HTTPServer snake_case_ ÉCOLE ǅ İı ß",
    "▁ ▁▁a ▁ b Ġ Ċ <0x41> ##ing",
    "!!!???... ---___*** \"'`([{<|>}])",
    "a" * 300 + " " * 70 + "\n" * 40 + "=" * 90 + "ab" * 100 + "7" * 50 + "哈" * 60,
]
_EDGES = ["", " ", "  ", "\n", "\n\n", " \n", "a", " a", "a ", "\u0301"]


def hard_texts(model: Model) -> list[str]:
    texts = [*_EDGES, *_FRAGMENTS, "".join(_FRAGMENTS), " ".join(reversed(_FRAGMENTS))]
    texts.append("".join(map(chr, range(0x300))))
    added = [token.content for token in model.added_tokens]
    texts += ["".join(added), " x ".join(added[:300])]
    # Each kind of added token, with every kind of neighbour.
    kinds = {
        (*token[2:], token.content[:1]): token.content for token in reversed(model.added_tokens)
    }
    for token in list(kinds.values())[:12]:
        texts += [f"{edge}{token}{edge}b{edge}{token}{token[:-1]}{token}" for edge in _EDGES]
    return texts
