"""Finds the secrets in a short text, which may be JSON that holds JSON.

Every pattern starts at a fixed word or is bounded, so the time is linear in the text.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tokenmill._input.redaction.looks import (
    is_code,
    is_password,
    is_random,
    is_real_key,
    is_strong_password,
)
from tokenmill._input.redaction.services import LATER_PARTS, SERVICES

# Every stand-in starts with this.
MARK = "REDACTED_"
_MOST_ESCAPINGS, _LONGEST_SEARCHED_AGAIN = 4, 100


class Found(NamedTuple):
    at: int
    kind: str
    # A private key has a text for each of its lines, and anything else has one.
    texts: tuple[str, ...]
    # An ordinary word is replaced only where it follows one of these.
    only_after: tuple[str, ...] = ()


# The long patterns are compiled where they are used, since most small builds never need them.
# A value that runs on in an escape is found once that escape has been undone.
_IS_WHOLE = r"(?!\\{1,8}[/u])"
_NAMES = (
    r"(?i:(?:api|access|secret|private|license|account|auth|encryption|signing|master|app|client"
    r"|subscription|service|role|admin|consumer)[ _.-]?key|token|secret|credentials?"
    r"|pass(?:word|wd|phrase)|pwd|[_.-](?:pass|auth))|_KEY|_PAT"
)
_NAME_ENDS = r"(?i:_?(?:base|value|[0-9]))?"
# The name is followed by what gives it a value in a shell, in JSON, YAML, XML, Markdown or code.
_NAMED = rf"""(?x)(?:{_NAMES}){_NAME_ENDS}
    (?P<gives>["'`*\]]{{0,4}}(?:
        (?:,?\s{{0,16}}["']?value["']?|:\ ?(?i:str|string))?\ {{0,16}}(?::=|=>|:|=)\**\ {{0,16}}
        | > | ,\ ? | \ ))
    (?:"(?P<double>(?:[^"\\\n]|\\.){{1,2000}}+)" | ['`](?P<single>[^'`\n]{{1,2000}}+)['`]
        | (?P<bare>[^\s"'`\\\x7f-\U0010ffff]{{1,2000}}+){_IS_WHOLE})"""
_NAME_BEFORE = re.compile(r"[\w.-]*\Z")
_PASSWORD_NAME = re.compile(r"(?i)pass|pwd")
_HARMLESS_NAME = re.compile(
    r"(?i)(next|page|pagination|continuation|sync|idempotency|public|publishable|cache|primary"
    r"|foreign|partition|sort|row|object|gpg)_?(key|token)$|(client|publickey)_?token$"
)
# Each of these has the secret as its only group.
_IN_CONTEXT = [
    (kind, before + secret)
    for kind, before, secret in (
        ("url_password", r"""://[^\s:/@"'\\]{0,200}+:""", r"""([^\s/"'\\]{1,200})@[\w\[$]"""),
        (
            "url_password",
            r"""curl [^\n]{0,80}?(?<= )(?:-u|--user)[ =]["']?[\w.@-]{1,80}:""",
            rf"""([^\s"'\\]{{1,200}}+){_IS_WHOLE}""",
        ),
        (
            "authorization",
            r"""(?:(?i:authorization)["'\]]{0,2} ?[:=,] ?["'`]?(?:[A-Za-z-]{3,10} )?|Bearer )""",
            rf"([\w~+/=:-]{{4}}[\w.~+/=:-]{{8,}}+)(?!\(){_IS_WHOLE}",
        ),
        ("webhook", r"hooks\.slack\.com/(?:services|workflows|triggers)/", r"([\w/-]{30,})"),
        ("webhook", r"discord(?:app)?\.com/api/webhooks/", r"([\w/-]{30,})"),
        ("url_signature", r"[?&](?:sig|X-(?:Amz|Goog)-Signature)=", r"([\w%+/=-]{30,})"),
    )
]

_KEY_HEADER = r"BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
# A key's lines may be numbered, quoted or indented. Only its last line is short.
_KEY_LINE = (
    r"(?:(?!-----)[\s\S]){0,160}?(?<![A-Za-z0-9/])"
    r"(?:(?P<long>[A-Za-z0-9/][A-Za-z0-9+/]{39,}+=*)"
    r"|(?P<last>[A-Za-z0-9/][A-Za-z0-9+/=]{3,}+)(?=[^A-Za-z]{0,24}(?:=\S{4}\s+)?-----END))"
)

_QUOTES = r"""[\\"'`*\]]{0,9}"""
_PREFIXES = "|".join(prefix for kind, (prefix, _) in SERVICES.items() if kind not in LATER_PARTS)
_GIVES = (
    rf"(?:,?[ n\\]{{0,20}}{_QUOTES}(?i:value){_QUOTES}|: ?(?i:str|string))?"
    r"(?: {0,16}[:=][=>*]{0,2} {0,16}|>)"
)
_SEEMS_RANDOM = r'(?:[A-Za-z-]{3,10} )?[^ "(]{0,24}(?:[0-9!@#]|[a-z][A-Z]{2}|[A-Z][a-z][A-Z])'
# The fast search runs this over a block's JSON. It must match near anything that the patterns above
# can find, and mean the same to Rust's `regex` as to Python's `re`.
ANCHORS = "|".join(
    [
        rf"(?:[^A-Za-z0-9]|\\[nrt]|[\[0-9]m|%[0-9A-F]{{2}})(?:{_PREFIXES})[\w+/\\.-]{{14}}",
        *LATER_PARTS.values(),
        rf"(?:{_NAMES}|(?i:authorization)){_NAME_ENDS}{_QUOTES}{_GIVES}{_QUOTES}{_SEEMS_RANDOM}",
        rf"""(?:_KEY|TOKEN|SECRET|PASSWORD)\\*["'], ?{_QUOTES}{_SEEMS_RANDOM}""",
        rf"-(?:key|token|secret|pass[a-z]{{0,6}}) {_QUOTES}{_SEEMS_RANDOM}",
        r"; ?(?i:password|pwd)=|Bearer [\w.~+/=-]{12}|hooks\.slack\.com|discord(?:app)?\.com",
        r':\\{0,8}/\\{0,8}/[^ :/@"]{0,80}:[^ /"]+@|sig=|Signature=',
        rf" (?:-u|--user)[ =]{_QUOTES}[\w.@-]+:",
        _KEY_HEADER,
    ]
)

_ESCAPE = re.compile(r"""\\(?:u([0-9a-fA-F]{4})|([nrt"/\\]))""")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}


def secrets_in(text: str) -> list[Found]:
    """Return what is found, in order. The text is searched again each time that it is unescaped."""
    found: list[Found] = []
    for _ in range(_MOST_ESCAPINGS):
        found += (*_of_services(text), *_in_context(text), *_named(text))
        if "\\" not in text:
            break
        text = unescaped(text)
    found += _private_keys(text)
    return sorted(found, key=lambda own: own.at)


def without_secrets(text: str) -> str:
    """Make a short text safe to quote in a message."""
    for found in secrets_in(text):
        for secret in found.texts:
            text = text.replace(secret, f"{MARK}{found.kind.upper()}")
    return text


def unescaped(text: str) -> str:
    """Undo one level of JSON's escapes, in a text that need not be valid JSON."""
    return _ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else _ESCAPED.get(m[2], m[2]), text)


@cache
def _services() -> re.Pattern[str]:
    # A key may follow a colour code or an escape in a URL.
    start = r"(?:(?<![A-Za-z0-9])|(?<=[\[0-9]m)|(?<=%[0-9A-F]{2}))"
    kinds = (f"(?:{prefix}){rest}" for prefix, rest in SERVICES.values())
    return re.compile(rf"{start}(?:{'|'.join(kinds)})(?![A-Za-z0-9]){_IS_WHOLE}", re.ASCII)


def _of_services(text: str) -> Iterator[Found]:
    for match in _services().finditer(text):
        key = match[0]
        kind, body = next(
            (kind, own[1])
            for kind, (prefix, rest) in SERVICES.items()
            if (own := re.fullmatch(f"(?:{prefix})({rest})", key))
        )
        if is_real_key(key, body):
            yield Found(match.start(), kind, (key.removeprefix("bot"),))


def _in_context(text: str) -> Iterator[Found]:
    for kind, pattern in _IN_CONTEXT:
        for match in re.finditer(pattern, text):
            value = match[1].rstrip(".") if kind == "authorization" else match[1]
            if kind == "url_password":
                if is_password(value):
                    yield _password(match.start(1), kind, value, ":")
            elif is_random(value):
                yield _with_kind(match.start(1), kind, value)


def _named(text: str) -> Iterator[Found]:
    at = 0
    while match := re.compile(_NAMED).search(text, at):
        start, gives, at = match.start(), match["gives"], match.end("gives")
        own = _NAME_BEFORE.search(text[max(start - 40, 0) : match.start("gives")])
        name = own[0] if own else ""
        # Only an option is followed by a bare space, and only a variable's name by a comma.
        if (gives == " " and not name.startswith("--")) or _HARMLESS_NAME.search(name):
            continue
        if gives.rstrip().endswith(",") and not (name.isupper() and gives[0] in "'\""):
            continue
        name_start = match.start("gives") - len(name)
        before = text[max(name_start - 2, 0) : name_start].rstrip()[-1:]
        value = unescaped(match["double"]) if match["double"] else match["single"]
        if is_bare := not value:
            is_variable = name.isupper() and gives == "=" and before != ";"
            value = match["bare"] if is_variable else re.split("[,;&<]", match["bare"])[0]
            value = value.rstrip(".,;:)]}")
        # A short value may hold a further name. Looking into a long one would take too long.
        if len(value) > _LONGEST_SEARCHED_AGAIN:
            at += len(value)
        if not value.isprintable() or " " in value or (is_bare and is_code(value)):
            continue
        names_a_password = bool(_PASSWORD_NAME.search(name))
        if names_a_password and before == ";" and gives == "=" and is_password(value):
            yield _password(at, "url_password", value, "=")
        elif names_a_password and is_strong_password(value):
            yield _with_kind(at, "password", value)
        elif is_random(value):
            yield _with_kind(at, "named_secret", value)


def _private_keys(text: str) -> Iterator[Found]:
    for header in re.finditer(_KEY_HEADER, text):
        lines: list[str] = []
        at = header.end()
        while (line := re.compile(_KEY_LINE).match(text, at)) and (lines or line["long"]):
            lines.append(line["long"] or line["last"])
            at = line.end()
        if lines:
            yield Found(header.start(), "private_key", tuple(lines))


def _with_kind(at: int, kind: str, value: str) -> Found:
    """A service's key keeps its own kind wherever it stands."""
    whole = (own for own in _of_services(value) if own.texts == (value,))
    return Found(at, next((own.kind for own in whole), kind), (value,))


def _password(at: int, kind: str, value: str, after: str) -> Found:
    if len(value) < 6 or (len(value) < 12 and value.isalpha() and value.islower()):
        return Found(at, kind, (value,), (after,))
    return _with_kind(at, kind, value)
