"""Tells a value that looks like a real secret from a placeholder, a name or a piece of code."""

import re

_NOT_A_KEY = re.compile(r"(?i)x{6}|0{12}|your|example|redacted|placeholder")
_NOT_A_VALUE = re.compile(
    r"(?i:x{4}|your|example|redacted|placeholder|change.?(me|this|it)|dummy|sample|fake|passw"
    r"|secret|abcdef)|12345|\*{3}|\.\.\.|…|\$[{(]|\{\{|^[<{\[(].*[>}\])]$|^%.*[%s]$"
    r"|^\$([A-Z_][A-Z0-9_]*|[a-z_]+)$"
)
_CODE = re.compile(
    r"""^[&*!]?[A-Za-z_$][\w$]*(?:(?:\.|::|->)[A-Za-z_]\w*)*!?[(\[<{]|^(?:[~.]{0,2}/[a-z][a-z.]+/|\w+://)"""
)
_NAMES_ONLY = re.compile(r"[A-Za-z_]\w*(?:(?:\.|::|->)[A-Za-z_]\w*)+")
_DEFAULT_PASSWORDS = frozenset(
    ["pass", "pwd", "admin", "root", "guest", "test", "postgres", "token"]
)
_WORDS = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}")
_CAMEL_CASE = re.compile(r"(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,4})+")
_UNSPEAKABLE = re.compile(r"(?i)^[^aeiouy]*$|[^aeiouy]{4}|q[^u]|[jvxz][^aeiouy]|^[a-f]+$")


def is_real_key(key: str, after_prefix: str) -> bool:
    if len(key) < 100 and _NOT_A_KEY.search(key):
        return False
    return _share_of_words(after_prefix) < 0.6 or not _has_several_words(after_prefix)


def is_password(value: str) -> bool:
    """Judge what stands where only a password can, as in a URL. A weak one counts too."""
    is_named = value.lower() in _DEFAULT_PASSWORDS or (value.isupper() and "_" in value)
    is_hole = _NOT_A_VALUE.search(value) or re.search(
        r"\{\w*\}|^[$%<]\w{0,3}$|^.?$|^[0-9]{1,5}$", value
    )
    return is_random(value) or not (is_named or is_hole)


def is_strong_password(value: str) -> bool:
    if len(value) < 7 or _NOT_A_VALUE.search(value) or not re.search("[A-Za-z]", value):
        return False
    is_name = re.fullmatch(r"[\w.-]+", value) and _has_several_words(value)
    return is_random(value) or bool(re.search(r"[0-9]|\w[!@#%^&*]", value) and not is_name)


def is_code(value: str) -> bool:
    is_named = _NAMES_ONLY.fullmatch(value) or _CODE.match(value)
    name = re.split(r"[(\[<{]", value)[0]
    return bool(is_named) and _share_of_words(name) > 0.4


def is_random(value: str) -> bool:
    if len(value) < 12 or not value.isascii() or "://" in value:
        return False
    # A long value may hold one of the placeholders' words by chance.
    if _NOT_A_VALUE.search(value) and (len(value) < 100 or not value[0].isalnum()):
        return False
    classes = sum(bool(re.search(kind, value)) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
    may_be_a_name = _has_several_words(value) or (len(value) < 20 and _CAMEL_CASE.fullmatch(value))
    return classes > 1 and _share_of_words(value) < (0.4 if may_be_a_name else 0.7)


def _share_of_words(value: str) -> float:
    """Return the share of the letters and digits that stand in runs which could be spoken."""
    words = (word for word in _WORDS.findall(value) if not _UNSPEAKABLE.search(word))
    return sum(map(len, words)) / max(sum(map(str.isalnum, value)), 1)


def _has_several_words(value: str) -> bool:
    """Say whether it looks like a name that someone made of words, such as my-test-key-1."""
    parts = re.split(r"[_./-]+|(?<=[a-z]{3})(?=[A-Z][a-z]{2})", value)
    words = [part for part in parts if re.fullmatch(r"[A-Z]?[a-z]{2,}[0-9]{0,3}|[A-Z]{3,}", part)]
    return len(words) > 1 and 2 * sum(map(len, words)) > len(value)
