"""Gives each value that was found in a row a stand-in, and replaces it throughout that row."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any, TypeVar
from urllib.parse import unquote

from msgspec import Struct, structs
from xxhash import xxh3_64_intdigest

from tokenmill._base.texts import shared_length
from tokenmill._input.redaction.secrets import MARK, Found
from tokenmill._input.redaction.services import SERVICES

Value = TypeVar("Value")

_STAND_IN = re.compile(rf"{MARK}([A-Z_]+)_[0-9]+(?:@example\.com)?")
_LINES_OF_A_KEY = re.compile(rf"({MARK}PRIVATE_KEY_[0-9]+)(?:(?:\s|\\{{1,8}}[nr]){{1,40}}\1\b)+")
# These kinds are found wherever they stand. The others need a context, which a row may lack.
_FOUND_ANYWHERE = frozenset([*SERVICES, "private_key", "email"])
_ESCAPES = re.compile(r"\\+(?:u([0-9a-fA-F]{4}))?")
# A shorter value may be part of another word, so it is replaced only where it stands apart.
_UNMISTAKABLE = 16
_STARTS_A_WORD = re.compile(r"(?<![A-Za-z0-9])(?<![^\\]\\)|(?<=\\[nrt])|(?<=Users\\)|(?<=[\[0-9]m)")
_IN_A_WORD = re.compile("[A-Za-z0-9]")
_IMAGE = re.compile(r"(?:data:[\w/+.-]+;base64,)?[A-Za-z0-9+/=]{2000,}+\Z")
_MOST_NEEDLES, _MOST_BRANCHINGS = 32, 60


class StandIns:
    """A stand-in is numbered by its value's first appearance, so it says nothing of the value."""

    def __init__(self, found: Iterable[Found], kept: Collection[str]) -> None:
        self.kinds: Counter[str] = Counter()
        self._of_tag: dict[tuple[str, int], str] | None = None
        self._of_text: dict[str, tuple[str, Found]] = {}
        self._found: dict[str, Found] = {}
        texts: set[str] = set()
        for own in found:
            new = [text for text in own.texts if _plain(text) not in self._of_text]
            if new and not any(text in kept for text in own.texts):
                stand_in = self._next(own.kind)
                self._found[stand_in] = own
                self._of_text.update((_plain(text), (stand_in, own)) for text in new)
                texts.update(new)
        # The texts to keep are in the pattern too, so that no value is replaced inside one.
        self._pattern = re.compile(_any_of(sorted({*texts, *kept}))) if texts else None
        longest_runs = (max(re.split("[^A-Za-z0-9]", text), key=len) for text in texts)
        self._needles = list(longest_runs) if len(texts) <= _MOST_NEEDLES else [""]

    def _next(self, kind: str) -> str:
        self.kinds[kind] += 1
        return f"{MARK}{kind.upper()}_{self.kinds[kind]}{'@example.com' * (kind == 'email')}"

    def hide(self, text: str) -> str:
        if not (self._pattern and any(map(text.__contains__, self._needles))) or _IMAGE.match(text):
            return text
        text = self._pattern.sub(self._stand_in, text)
        return _LINES_OF_A_KEY.sub(r"\1", text) if "private_key" in self.kinds else text

    def _stand_in(self, match: re.Match[str]) -> str:
        if not (known := self._of_text.get(_plain(match[0]))):
            return match[0]
        (stand_in, found), (start, end), text = known, match.span(), match.string
        if end - start < _UNMISTAKABLE or found.kind == "email":
            if _IN_A_WORD.match(text, end) or not _STARTS_A_WORD.match(text, start):
                return match[0]
            before = re.sub(r"\\+/", "/", text[max(start - 16, 0) : start])
            if found.only_after and not re.sub(r"\\+", r"\\", before).endswith(found.only_after):
                return match[0]
        return stand_in

    def restored(self, text: str, *, for_comparing: bool = False) -> str:
        """Put the values back, as for an image's path.

        Rows that repeat an answer may number its values differently, or not know them all. With
        `for_comparing`, the result is the same in each of those rows.
        """

        def original(match: re.Match[str]) -> str:
            if not (found := self._found.get(match[0])):
                return match[0]
            return found.kind if for_comparing and found.kind in _FOUND_ANYWHERE else found.texts[0]

        return _STAND_IN.sub(original, text) if MARK in text else text

    def tags(self) -> dict[str, int]:
        """Give each stand-in a number by which another row knows its value.

        It has 16 bits, which tell a chat's values apart but are too few to confirm a guess.
        """
        return {
            stand_in: xxh3_64_intdigest(found.texts[-1].encode(errors="replace")) >> 48
            for stand_in, found in self._found.items()
        }

    def adopted(self, value: Value, tags: Mapping[str, int]) -> Value:
        """Give text from another row this row's stand-ins. `tags` are the other row's."""
        if self._of_tag is None:
            self._of_tag = {(self._found[own].kind, tag): own for own, tag in self.tags().items()}
        of_tag = self._of_tag

        def renumbered(match: re.Match[str]) -> str:
            if match[0] not in tags:
                return match[0]
            if (key := (match[1].lower(), tags[match[0]])) not in of_tag:
                of_tag[key] = self._next(key[0])
            return of_tag[key]

        return with_texts(value, lambda text: self.hide(_STAND_IN.sub(renumbered, text)))


def with_texts(value: Value, change: Callable[[str], str], *, decodes: bool = False) -> Value:
    """Return a copy of a row or record, with `change` applied to every text in it.

    Bytes that are UTF-8 count as text. They stay bytes, unless `decodes` is set.
    """
    # A row may be nested more deeply than Python can recurse, so the containers wait on a stack.
    holder: list[Any] = [value]
    waiting: list[Any] = [holder]
    while waiting:
        items = waiting.pop()
        for key, item in items.items() if type(items) is dict else enumerate(items):
            if isinstance(item, str):
                items[key] = change(item)
            elif isinstance(item, bytes):
                with suppress(UnicodeError):
                    text = change(item.decode())
                    items[key] = text if decodes else text.encode()
            elif isinstance(item, Struct):
                items[key] = type(item)(*with_texts(structs.astuple(item), change))
            elif isinstance(item, tuple):
                items[key] = tuple(with_texts(list(item), change))
            elif isinstance(item, list | dict):
                items[key] = list(item) if isinstance(item, list) else _with_keys(item, change)
                waiting.append(items[key])
    changed: Value = holder[0]
    return changed


def _with_keys(items: dict[Any, Any], change: Callable[[str], str]) -> dict[Any, Any]:
    """A short key is part of the row's form, even if it is also a user's name."""

    def is_short(key: object) -> bool:
        return not isinstance(key, str) or (len(key) < _UNMISTAKABLE and key.isidentifier())

    return {key if is_short(key) else change(key): item for key, item in items.items()}


def _plain(text: str) -> str:
    """Return what all the escaped forms of a value have in common."""
    if "\\" in text:
        text = _ESCAPES.sub(lambda match: chr(int(match[1], 16)) if match[1] else "", text)
    return unquote(unquote(text))


def _any_of(texts: list[str], depth: int = 0) -> str:
    """Make a pattern for these sorted texts, as a tree, so that many cost little more than one."""
    shared = texts[0][: shared_length(texts[0], texts[-1])]
    rests = [text[len(shared) :] for text in texts if text != shared]
    if depth < _MOST_BRANCHINGS:
        groups = [list(own) for _, own in groupby(rests, lambda rest: rest[0])]
    else:
        groups = [[rest] for rest in reversed(rests)]
    branches = "|".join(_any_of(own, depth + 1) for own in groups)
    ending = f"(?:{branches}){'?' * (len(rests) < len(texts))}" if rests else ""
    return "".join(map(_in_any_form, shared)) + ending


def _in_any_form(letter: str) -> str:
    """Match a character as it is, or as JSON or a URL may escape it."""
    if letter.isascii() and (letter.isalnum() or letter in "_.-"):
        return re.escape(letter)
    code = json.dumps(letter)[3:7] if letter > "\x7f" else f"{ord(letter):04x}"
    return rf"(?:\\{{0,7}}{re.escape(letter)}|(?i:\\{{1,8}}u{code}|%{code[2:]}))"
