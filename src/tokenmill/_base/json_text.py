"""The JSON that we print and store. It is valid UTF-8, and safe to show in a terminal."""

import re
from typing import Any

import msgspec

from tokenmill._base.wording import valid_text

# JSON allows these unescaped, but a terminal would obey them: control characters, line
# separators, and the marks that change the direction of text.
_ACTIVE = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def compact_json(value: object) -> str:
    text = json_bytes(value).decode()
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def indented_json(value: object) -> str:
    return msgspec.json.format(compact_json(value)) + "\n"


def json_bytes(value: object) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=_plain)
    except UnicodeEncodeError:
        return msgspec.json.encode(_valid(msgspec.to_builtins(value, enc_hook=_plain)))


def _plain(value: Any) -> object:
    """Convert what msgspec cannot.

    The readers give a subclass of float. Rows in memory may hold objects of any type.
    """
    if isinstance(value, float):
        return float(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _valid(value: object) -> object:
    if isinstance(value, dict):
        return {_valid(key): _valid(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_valid, value))
    return valid_text(value) if isinstance(value, str) else value
