"""The encoder, with and without the core, against `tokenizers` and its offsets."""

import json
import os
import pickle
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import tokenizers
from tokenizers import Tokenizer

from support.awkward_text import LETTERS, LOOK_ALIKES, WHITESPACE
from support.peers import peer_environment
from support.real_models import model_folder
from support.tiny import TINY_MODEL
from tokenmill._base import core
from tokenmill._base.model import AddedToken
from tokenmill._tokenizer.encoding import Encoder
from tokenmill._tokenizer.loading import load_model

NONE = np.empty((0, 3), np.int64)
HARD = [
    "It's DON'T we'LL I'M they'Re o'clock l'été ſ'ſa",
    "1 12 123 1234 1234567 3.14159 -0.5e10 ١٢٣٤ ４５６７ ½ Ⅷ x²",
    "a  b   c\t\td \t e\r\nf\n\n\ng \n h\r\r \n\n  i\u00a0j\u2028k\u3000l\u0085m\x0b\x0c\x1c\x1f",
    "def f(x):\n    return {'a': [x**2, ...]}  # ===>\n\n\t\t</div>\\n /usr/bin//x\n> </b>",
    "你好，世界。日本语的テキスト、한국어 문장 𠜎𠜱 ไทยไม่มีช่องว่าง 中华人民共和国成立于一九四九年",
    "e\u0301 \u0301e a\u0307\u0323 \u1112\u1161\u11ab Å \u212b ﬁ \u0958 \u0f73\u0344 नमस्ते مَرْحَبًا Привет",
    "👩\u200d👩\u200d👧 🇯🇵🇫🇷 👍🏽 ❤\ufe0f \u200b\u200e\ufeff\ufffd\ue000\U0010fffd \x00\x01\x7f a\u088fb",
    "camelCaseWord HTTPServer snake_case_ ÉCOLE ǅ İı ß",
    "▁ ▁▁a ▁ b Ġ Ċ <0x41> ##ing",
    "!!!???... ---___*** \"'`([{<|>}])",
    "a" * 300 + " " * 70 + "\n" * 40 + "=" * 90 + "ab" * 100 + "7" * 50 + "哈" * 60,
]


def normalizers(*steps):
    return {"normalizer": {"type": "Sequence", "normalizers": steps}}


def pre_tokenizers(*steps):
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def split(behavior, invert=False, **pattern):
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": invert}


def byte_level(prefix=False, regex=False):
    return {
        "type": "ByteLevel",
        "add_prefix_space": prefix,
        "use_regex": regex,
        "trim_offsets": False,
    }


def metaspace(scheme, splits):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": splits}


def digits(individual):
    return {"type": "Digits", "individual_digits": individual}


PREPEND = {"type": "Prepend", "prepend": "▁"}
MARK = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
BEHAVIORS = ["Isolated", "Contiguous", "MergedWithPrevious", "MergedWithNext"]
# By name: the model, the parts of its tokenizer.json to replace, and its added tokens' flags.
VARIANTS = {
    **{name: (name, {}, {}) for name in ("llama3", "qwen3", "gemma3", "llama2", "tiny")},
    "prefix spaces": ("llama2", normalizers(PREPEND, MARK) | pre_tokenizers(), {}),
    "normalised tokens": ("llama2", normalizers(PREPEND, MARK) | pre_tokenizers(), {"normalized": True}),
    "metaspace that splits": ("llama2", pre_tokenizers(metaspace("always", True)), {"rstrip": True}),
    "metaspace with NFKC": ("llama2", normalizers({"type": "NFKC"}) | pre_tokenizers(metaspace("first", False), digits(True)), {}),
    "no prefix space": ("llama2", pre_tokenizers(metaspace("never", False)), {"lstrip": True}),
    "NFC and a prefix": ("tiny", normalizers({"type": "NFC"}) | pre_tokenizers(byte_level(True, True)), {"normalized": True, "lstrip": True}),
    "digits": ("tiny", pre_tokenizers(digits(False), byte_level(regex=True)), {"lstrip": True, "rstrip": True}),
    "single words": ("tiny", {}, {"single_word": True}),
    **{
        f"{behavior} {invert}": ("tiny", pre_tokenizers(split(behavior, invert, Regex=r"[aeo]|\s+(?!\S)"), split(behavior, invert, String="n"), byte_level()), {})
        for behavior in BEHAVIORS
        for invert in (False, True)
    },
}  # fmt: skip


@cache
def stock_model(name):
    return load_model(TINY_MODEL if name == "tiny" else model_folder(name))


def edited(name, parts, flags):
    model = stock_model(name)
    if not parts and not flags:
        return model
    definition = json.loads(model.tokenizer_json) | parts
    definition["added_tokens"] = [token | flags for token in definition["added_tokens"]]
    added = tuple(AddedToken(**token) for token in definition["added_tokens"])
    return replace(model, tokenizer_json=json.dumps(definition).encode(), added_tokens=added)


def tokenizer_of(model):
    tokenizer = Tokenizer.from_buffer(model.tokenizer_json)
    tokenizer.post_processor = None
    return tokenizer


def random_texts(model, count):
    """Many start as the one before does, so that the core reuses its tokens."""
    chance = random.Random(1)
    added = [token.content for token in model.added_tokens]
    added = [*added[:3], *chance.sample(added, 3)]
    texts = [""]
    for _ in range(count):
        text = texts[-1][: chance.randrange(200)] if chance.random() < 0.5 else ""
        for _ in range(chance.randrange(12)):
            piece = chance.choice(chance.choice([WHITESPACE, LETTERS, LOOK_ALIKES, added, HARD]))
            start = chance.randrange(len(piece)) if chance.random() < 0.1 or len(piece) > 30 else 0
            text += piece[start : start + 40]
        texts.append(text.replace("\U000e1000", ""))
    return [*texts, *HARD, "".join(map(chr, range(0x400))), " ".join(HARD) * 20]


def random_spans(texts):
    chance = random.Random(2)
    ends = [sorted(chance.choices(range(len(text) + 1), k=6)) for text in texts]
    return np.array([(n, *own[at : at + 2]) for n, own in enumerate(ends) for at in (0, 2, 4)])


def samples(tokens):
    parts = (slice(*bounds) for bounds in pairwise(tokens.offsets))
    return [(tokens.ids[part].tolist(), tokens.trained[part].tolist()) for part in parts]


def expected_sample(tokenizer, added, text, spans):
    encoding, trained = tokenizer.encode(text), []
    for id_, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
        # The spaces that an added token strips do not count as its own.
        if id_ in added and added[id_] in text[start:end]:
            start = text.index(added[id_], start)
            end = start + len(added[id_])
        trained.append(any(start < b and end > a and a < b for a, b in spans))
    return encoding.ids, trained


@pytest.fixture(scope="module", params=VARIANTS)
def variant(request):
    """A model, its encoder and its tokenizer."""
    model = edited(*VARIANTS[request.param])
    tokenizer = tokenizer_of(model)
    return model, Encoder(model, tokenizer), tokenizer


@pytest.mark.parametrize("reference", [False, True])
def test_any_span_gets_the_tokens_that_the_offsets_give(variant, reference):
    model, encoder, tokenizer = variant
    encoder = Encoder(model, use_core=False) if reference else encoder
    texts = random_texts(model, 200 if reference else int(os.environ.get("ENCODER_TEXTS", 1000)))
    spans, added = random_spans(texts), {t.id: t.content for t in model.added_tokens}
    tokens, refused = encoder.encode(texts, spans, NONE)
    assert not refused
    own_spans = spans[:, 1:].reshape(-1, 3, 2).tolist()
    for text, own, sample in zip(texts, own_spans, samples(tokens), strict=True):
        assert sample == expected_sample(tokenizer, added, text, own), (text, own)


@pytest.mark.core
def test_the_core_declines_few_texts(variant):
    model, encoder, _ = variant
    texts = random_texts(model, 300)
    if model.added_tokens[0].single_word:
        texts = [text for text in texts if text.isascii()]
    *_, declined = encoder.native().encode(texts, b"", b"")
    assert len(declined) < len(texts) / 50


@pytest.mark.core
def test_the_core_escapes_special_tokens_as_the_library_does(variant):
    model, encoder, _ = variant
    chance, texts = random.Random(3), random_texts(model, 300)
    special = [token.content for token in model.added_tokens if token.special][:3]
    found = [(n, at, at + len(s)) for n, text in enumerate(texts) for at in range(len(text)) for s in special if text.startswith(s, at)]  # fmt: skip
    as_text, spans = (
        np.array([line for line in found if chance.random() < 0.3]),
        random_spans(texts),
    )
    (ours, refused), (theirs, also_refused) = (
        each.encode(texts, spans, as_text) for each in (encoder, Encoder(model, use_core=False))
    )
    assert refused.keys() == also_refused.keys() == set()
    for text, sample, expected in zip(texts, samples(ours), samples(theirs), strict=True):
        assert sample == expected, text


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("name", ["tiny", "llama2"])
def test_an_escaped_token_is_encoded_as_if_it_were_not_special(name, reference):
    model = stock_model(name)
    token, tokenizer = model.added_tokens[1].content, tokenizer_of(model)
    tokenizer.encode_special_tokens = True
    as_text = np.array([(0, 2, 2 + len(token))])
    tokens, _ = Encoder(model, use_core=not reference).encode([f"é {token}b{token}"], NONE, as_text)
    assert tokens.ids.tolist() == [*tokenizer.encode(f"é {token}b").ids, model.token_id(token)]


@pytest.mark.parametrize("reference", [False, True])
def test_a_special_token_that_merges_would_make_is_refused(reference):
    model = edited("tiny", pre_tokenizers(byte_level()), {})
    definition = json.loads(model.tokenizer_json)
    product = "".join(
        next(pair for pair in definition["model"]["merges"] if "".join(pair).isascii())
    )
    token = AddedToken(definition["model"]["vocab"][product], product, special=True)
    definition["added_tokens"].append(token._asdict())
    added = (*model.added_tokens, token)
    model = replace(model, tokenizer_json=json.dumps(definition).encode(), added_tokens=added)
    as_text = np.array([(1, 0, len(product))])
    tokens, refused = Encoder(model, use_core=not reference).encode([product] * 3, NONE, as_text)
    assert [ids for ids, _ in samples(tokens)] == [[token.id], [], [token.id]]
    assert f"--keep-token '{product}'" in refused[1].remedy


@pytest.mark.parametrize("name", ["qwen3", "llama2"])
def test_a_model_that_sanitizes_control_tokens_is_encoded_as_transformers_does(name):
    from transformers import AutoTokenizer

    theirs = AutoTokenizer.from_pretrained(model_folder(name))
    model = replace(stock_model(name), sanitize_control_tokens=True)
    encoder, eos = Encoder(model, theirs.backend_tokenizer), theirs.eos_token
    template = "A<think>{{ messages[0].content }}" + eos
    escaped = re.compile("|".join(re.escape(t) for t in (eos, "<think>") if model.token_id(t)))
    for content in [f"a {eos} b", f"{eos}{eos}\n\nb", f".<think>{eos}.", "plain"]:
        chat, text = [{"role": "user", "content": content}], f"A<think>{content}{eos}"
        expected = theirs.apply_chat_template(
            chat, chat_template=template, sanitize_control_tokens=True
        )
        as_text = np.array([(0, *m.span()) for m in escaped.finditer(text, 8, 8 + len(content))])
        tokens, _ = encoder.encode([text], np.array([(0, 0, 8 + len(content))]), as_text)
        assert tokens.ids.tolist() == expected["input_ids"]
        assert tokens.trained.tolist() == [True] * (len(tokens.ids) - 1) + [False]


def test_a_lone_surrogate_refuses_only_its_own_text():
    model = stock_model("tiny")
    tokens, refused = Encoder(model).encode(["a", "b\ud800", "c"], np.array([(2, 0, 1)]), NONE)
    a, c = (tokenizer_of(model).encode(text).ids for text in "ac")
    assert (samples(tokens), list(refused)) == ([(a, [False]), ([], []), (c, [True])], [1])


@pytest.mark.core
def test_a_vocabulary_that_lacks_a_byte_still_gets_the_core():
    """As SmolLM2's does. `tokenizers` skips such a byte."""
    definition = json.loads(stock_model("tiny").tokenizer_json)
    vocabulary = definition["model"]["vocab"]
    vocabulary["unused"] = vocabulary.pop(chr(0x104))
    model = edited("tiny", {"model": definition["model"]}, {})
    texts = ["one", "two\x04 words", "", "\x04five", "six"]
    assert Encoder(model).name == "tokenmill"
    assert Encoder(model).lists(texts) == [tokenizer_of(model).encode(t).ids for t in texts]


@pytest.mark.parametrize(
    "parts",
    [
        normalizers({"type": "Lowercase"}),
        pre_tokenizers({"type": "Whitespace"}, byte_level()),
        pre_tokenizers(byte_level(regex=True), digits(True)),
        pre_tokenizers(digits(True), byte_level(prefix=True)),
    ],
)
def test_a_tokenizer_that_the_core_lacks_takes_the_library(parts):
    model = edited("tiny", parts, {})
    assert Encoder(model).name == "tokenizers"
    assert Encoder(model).lists(HARD) == [tokenizer_of(model).encode(text).ids for text in HARD]


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google-bert/bert-base-uncased"])
def test_unigram_and_wordpiece_take_the_library(name):
    model, texts = load_model(name), ["Cafe\u0301 or tea? Tea.", *HARD]
    encoder, spans, tokenizer = Encoder(model), random_spans(texts), tokenizer_of(model)
    tokens, _ = encoder.encode(texts, spans, NONE)
    own_spans = spans[:, 1:].reshape(-1, 3, 2).tolist()
    assert encoder.name == "tokenizers"
    assert samples(tokens) == [
        expected_sample(tokenizer, {}, *pair) for pair in zip(texts, own_spans, strict=True)
    ]


WITHOUT_OFFSETS = """
import pickle, sys, tokenizers
from tokenmill._tokenizer.encoding import Encoder
assert tokenizers.__version__.startswith("1.")
model, *arguments = pickle.load(sys.stdin.buffer)
pickle.dump(Encoder(model, use_core=False).encode(*arguments), sys.stdout.buffer)
"""


@pytest.mark.peers
@pytest.mark.parametrize(
    "name", ["qwen3", "llama2", "normalised tokens", "digits", "google-bert/bert-base-uncased"]
)
def test_tokenizers_1_gives_what_the_offsets_give_or_refuses(name):
    model = edited(*VARIANTS[name]) if name in VARIANTS else load_model(name)
    texts, token = random_texts(model, 300), model.added_tokens[2].content
    firsts = [(number, text.find(token)) for number, text in enumerate(texts) if token in text]
    as_text = np.array([(number, at, at + len(token)) for number, at in firsts[::2]])
    arguments = texts, random_spans(texts)[1::3], as_text
    made = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_OFFSETS],
        input=pickle.dumps((model, *arguments)),
        env=with_tokenizers_1(),
    )
    tokens, refused = pickle.loads(made)
    expected = samples(Encoder(model, use_core=False).encode(*arguments)[0])
    # The spans are random, so some end inside a token's text or a character's accents.
    assert len(refused) < len(texts) / 3
    assert all("tokenizers<1" in error.remedy for error in refused.values())
    assert samples(tokens) == [([], []) if n in refused else s for n, s in enumerate(expected)]


def with_tokenizers_1():
    environment = peer_environment("tokenizers", ["tokenizers==1.0.1"])
    # It must import the tokenmill that is under test.
    environment["PYTHONPATH"] += os.pathsep + os.environ.get("PYTHONPATH", "")
    return environment


@pytest.mark.core
def test_a_damaged_definition_is_unsupported_and_does_not_panic():
    whole, chance = stock_model("tiny").tokenizer_json, random.Random(4)
    outcomes = set()
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[chance.randrange(chance.choice([1500, len(whole)]))] = chance.choice(b'019a" \xff')
        try:
            core.native.Encoder(bytes(damaged)).encode(HARD, b"", b"")
            outcomes.add("loaded")
        except ValueError:
            outcomes.add("unsupported")
    assert outcomes == {"loaded", "unsupported"}


@pytest.mark.core
def test_ids_stay_right_when_the_cache_fills_and_is_emptied():
    model, chance = stock_model("tiny"), random.Random(5)
    words = ["".join(chance.choices("etaoin", k=chance.choice([9, 40]))) for _ in range(90_000)]
    texts = [" ".join(words), " ".join(words[::-90])]
    tokenizer = tokenizer_of(model)
    assert Encoder(model).lists(texts) == [tokenizer.encode(text).ids for text in texts]


def test_threads_share_an_encoder_while_it_is_unloaded():
    model = stock_model("tiny")
    encoder, texts = pickle.loads(pickle.dumps(Encoder(model))), random_texts(model, 50)
    expected = [encoding.ids for encoding in map(tokenizer_of(model).encode, texts)]

    def work(_):
        encoder.unload()
        return encoder.lists(texts)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, range(9))) == [expected] * 9


@pytest.mark.core
@pytest.mark.parametrize("seed", range(40))
def test_merges_in_any_order_within_and_across_characters(seed):
    """The core starts from whole characters where that is safe. These vocabularies test where."""
    chance, alphabet = random.Random(seed), "一丁上伀éèa😀"
    byte_level = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    vocabulary, merges = sorted(byte_level.alphabet()), []

    def text(most):
        return "".join(chance.choices(alphabet, k=chance.randint(1, most)))

    def made():
        ids = {token: id_ for id_, token in enumerate(vocabulary)}
        tokenizer = Tokenizer(tokenizers.models.BPE(ids, merges))
        tokenizer.pre_tokenizer = byte_level
        return tokenizer

    for _ in range(60):
        tokens = made().encode(text(3 if chance.random() < seed / 40 else 1)).tokens
        if pairs := [pair for pair in pairwise(tokens) if "".join(pair) not in vocabulary]:
            merges.append(chance.choice(pairs))
            vocabulary.append("".join(merges[-1]))
    if seed % 2:
        chance.shuffle(merges)
    texts, tokenizer = [text(30) for _ in range(300)], made()
    ids, _, _, declined = core.native.Encoder(tokenizer.to_str().encode()).encode(texts, b"", b"")
    expected = [id_ for own in tokenizer.encode_batch(texts) for id_ in own.ids]
    assert (np.frombuffer(ids, np.uint32).tolist(), declined) == (expected, [])
