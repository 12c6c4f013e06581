"""Secrets are found in every place and form, and ordinary data is left alone."""

import base64
import json
import re
import uuid
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.planted import FORMATS, PLACES, make_secret, remains
from tokenmill._base import core
from tokenmill._input.redaction import search as searching
from tokenmill._input.redaction.stand_ins import StandIns, with_texts


def redacted(row, personal=False, kept=()):
    found = searching.search([row], personal=personal).get(0, [])
    return with_texts(row, StandIns(found, kept).hide)


@pytest.mark.parametrize("kind", FORMATS)
def test_each_kind_is_gone_from_each_place_with_one_stand_in(kind):
    draw = Random(kind)
    for place, plant in PLACES.items():
        text, secret = make_secret(kind, draw)
        row = redacted(plant(text))
        written = json.dumps(row)
        assert not remains(secret, written), place
        assert len(set(re.findall(r"REDACTED_[A-Z_]+\d+", written))) == 1, place
        assert redacted(row) == row
        if place == "arguments as JSON":
            json.loads(row["messages"][1]["tool_calls"][0]["function"]["arguments"])
        if place == "JSON in JSON":
            json.loads(json.loads(row["messages"][2]["content"])["body"])


def test_what_detect_secrets_finds_is_gone():
    """Only the plugins' patterns run. They check nothing with any service."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins.base import RegexBasedDetector

    kinds = get_mapping_from_secret_type_to_class().values()
    plugins = [kind() for kind in kinds if issubclass(kind, RegexBasedDetector)]
    draw, agreeing = Random(0), set()
    for kind in FORMATS:
        text, _ = make_secret(kind, draw)
        after = redacted(text)
        for plugin in plugins:
            if any(plugin.analyze_string(text)):
                agreeing.add(plugin.secret_type)
                left = [own for own in plugin.analyze_string(after) if "REDACTED" not in own]
                # The header of a private key, which stays, is all that its plugin looks for.
                assert not left or plugin.secret_type == "Private Key", kind
    assert len(agreeing) >= 17


@pytest.mark.core
def test_an_install_without_the_core_finds_the_same(monkeypatch):
    draw = Random(1)
    rows = [plant(make_secret(kind, draw)[0]) for kind in FORMATS for plant in PLACES.values()]
    expected = searching.search(rows, personal=True)
    monkeypatch.setattr(core, "native", None)
    monkeypatch.setattr(searching, "_search_for_anchors", searching._search_for_anchors.__wrapped__)
    assert searching.search(rows, personal=True) == expected


DRAW = Random(0)
ORDINARY = [
    f"commit {DRAW.randbytes(20).hex()}",
    f'{{"sha256": "{DRAW.randbytes(32).hex()}", "id": "{uuid.UUID(int=DRAW.getrandbits(128))}"}}',
    f"data:image/png;base64,{base64.b64encode(DRAW.randbytes(300_000)).decode()}",
    f'{{"next_page_token": "{DRAW.randbytes(16).hex()}"}} CACHE_KEY={DRAW.randbytes(16).hex()}',
    f"Culture=neutral, PublicKeyToken={DRAW.randbytes(8).hex()}",
    f"password_hash = '{DRAW.randbytes(32).hex()}'",
    *("API_KEY=YOUR_API_KEY", "API_KEY=<your key>", "PASSWORD=${DB_PASSWORD}", "TOKEN=$TOKEN_2"),
    *("sk-" + "x" * 48, "ghp_" + "X" * 36, "AKIA" + "IOSFODNN7" + "EXAMPLE", "sk-ant-api03-..."),
    *('api_key = os.environ["OPENAI_API_KEY"]', "token = self.auth2.get_token()", "password: str"),
    *("apiKey: process.env.API_KEY_V2,", "secret = base64.b64decode(value)", "token = tokens[0]"),
    *("password = hashedPassword2", 'token = "my-test-token-for-user-1"', "PWD=/srv/site2/public"),
    *("postgres://user:password@localhost/db", "mysql://root:${PASS}@db", "http://localhost:80/@a"),
    *("Authorization: Bearer $ACCESS_TOKEN", 'f"Bearer {token}"', "Bearer authentication scheme"),
    *("a task-specific-fine-tuning-run-2", "sk-learn-compatible-estimator-api", "max_tokens=4096"),
    'if "-----BEGIN RSA PRIVATE' + ' KEY-----" in text: raise ValueError("a key was given")',
    'eos_token = "<|endoftext|>"',
    "/home/marjorie/notes and marjorie@harbour.org are personal, but no secrets",
]


@pytest.mark.parametrize("text", ORDINARY, ids=lambda text: text[:30])
def test_ordinary_text_is_left_alone(text):
    for plant in PLACES.values():
        assert redacted(plant(text)) == plant(text)


@given(st.text(st.sampled_from("\\\"'/&+<é%#!$@:"), min_size=1, max_size=3), st.integers(0, 3))
def test_a_password_with_any_marks_is_replaced_wherever_json_escapes_it(marks, escapings):
    password = f"k7Qz{marks}Xw4Rp9"
    bare = f"I typed {password} twice"
    for _ in range(escapings):
        bare = json.dumps(bare)
    after = redacted([{"password": password}, bare])
    for _ in range(escapings):
        after[1] = json.loads(after[1])
    assert after == [{"password": "REDACTED_PASSWORD_1"}, "I typed REDACTED_PASSWORD_1 twice"]


def test_values_are_numbered_by_their_first_appearance_and_can_be_kept():
    first, second = (make_secret("github", DRAW)[0] for _ in range(2))
    one, two = "REDACTED_GITHUB_TOKEN_1", "REDACTED_GITHUB_TOKEN_2"
    assert redacted([first, second, {first: 1}]) == [one, two, {one: 1}]
    assert redacted([first, second], kept=[first]) == [first, one]


def test_a_password_that_is_a_word_is_replaced_only_as_a_password():
    after = redacted("mysql://shop:harbour@db is by the harbour")
    assert after == "mysql://shop:REDACTED_URL_PASSWORD_1@db is by the harbour"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/nadia/a\ndrwx nadia staff nadiaish", "/home/@/a\ndrwx @ staff nadiaish"),
        ("cd /Users/nadia; ls -Users-nadia-shop", "cd /Users/@; ls -Users-@-shop"),
        (r"C:\Users\nadia\a", r"C:\Users\@\a"),
        (r'{"a": "C:\\Users\\nadia", "b": "\nadia"}', r'{"a": "C:\\Users\\@", "b": "\nadia"}'),
        ("file:///home/zoë/a and /mnt/c/Users/zoë", "file:///home/@/a and /mnt/c/Users/@"),
        ("/home/max/a.py: max(1, 2)", "/home/@/a.py: max(1, 2)"),
        ("/home/user/a /home/$USER https://shop.org/home/news src/home/view", None),
        ("git@github.com:a/b logo@2x.png me@example.com react@18.2.0 x@y.transpose()", None),
        (r"a@self.fc + b@layer.weight\n@pytest.fixture", None),
    ],
)
def test_a_users_name(text, expected):
    expected = expected.replace("@", "REDACTED_USER_1") if expected else text
    assert redacted(text, personal=True) == expected


def test_addresses():
    text = json.dumps("http://a.org\nn.b+x@harbour.org, <b+x@harbour.org> and n.b+x@harbour.org.")
    one, two = (f"REDACTED_EMAIL_{number}@example.com" for number in (1, 2))
    assert json.loads(redacted(text, personal=True)) == f"http://a.org\n{one}, <{two}> and {one}."


def test_thousands_of_values_and_deep_rows():
    row = " ".join(f"{'a' * (n % 60)}{n}@harbour.org" for n in range(1500))
    for _ in range(300):
        row = [row]
    assert json.dumps(redacted(row, personal=True)).count("REDACTED_EMAIL") == 1500


@pytest.mark.parametrize("name", ["NEXTAUTH_SECRET", "PAGERDUTY_TOKEN", "CACHE_PASSWORD", "apiKey"])
def test_a_short_value_among_chinese_words(name):
    value = f"{DRAW.randbytes(6).hex()}Zq"
    assert value not in redacted(f"设置{name}={value}，然后输入{value}即可")


@pytest.mark.core
@given(
    st.sampled_from(["ab+c|b", "a[^ ]{0,5}c", "(?:ab|a)(?:c|bc )", "[^a]b{2}|ca"]),
    st.lists(st.text("abc é", max_size=60).map(str.encode), max_size=12),
)
def test_the_core_finds_the_matches_that_python_finds(pattern, texts):
    expected = [[match.start() for match in re.finditer(pattern.encode(), t)] for t in texts]
    assert core.native.Search(pattern).starts(texts) == expected


@pytest.mark.core
def test_a_search_whose_states_outgrow_their_memory_stays_right():
    chance, pattern = Random(0), "a[ab]{24}c"
    texts = [bytes(chance.choices(b"abc", [200, 200, 1], k=100_000)) for _ in range(5)]
    expected = [[match.start() for match in re.finditer(pattern.encode(), t)] for t in texts]
    assert core.native.Search(pattern).starts(texts) == expected
