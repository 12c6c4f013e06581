"""A template's markers, such as <|im_end|>, </think> or [INST]. No label begins inside one."""

import re
from collections.abc import Iterable

from tokenmill._base.model import AddedToken
from tokenmill._base.texts import any_of, shared_length

_LOOKS_LIKE_A_MARKER = re.compile(r"<[^<>\s]{1,64}>|\[/?[A-Z_]{2,32}\]", re.ASCII)
# How far back the marker or word around a position is looked for.
_LOOK_BACK = 80


class Markers:
    """A marker is an added token, or any text that looks like one."""

    def __init__(self, added_tokens: Iterable[AddedToken]) -> None:
        self.tokens = {token.content for token in added_tokens if token.content.strip()}
        self.unusual = sorted(t for t in self.tokens if not _LOOKS_LIKE_A_MARKER.fullmatch(t))
        marker = f"{any_of(self.unusual).pattern}|{_LOOKS_LIKE_A_MARKER.pattern}"
        self._marker = re.compile(marker, re.ASCII)
        self._marker_or_word = re.compile(f"{marker}|[A-Za-z]+", re.ASCII)

    def find_all(self, text: str) -> list[str]:
        return self._marker.findall(text)

    def shared(self, left: str, right: str) -> int:
        """The length of the start that two texts share, without splitting a marker or a word.

        "<|im_start|>" and "<|im_end|>" share nothing, although both begin with "<|im_".
        """
        length = shared_length(left, right)
        if length == len(left):
            return length
        for text in (left, right):
            for unit in self._marker_or_word.finditer(text, max(0, length - _LOOK_BACK)):
                if unit.end() > length:
                    length = min(length, unit.start())
                    break
        return length

    def through_first(self, text: str) -> str:
        """The text up to the end of the marker that it begins with, or else of its first line."""
        start = len(text) - len(text.lstrip())
        marker = self._marker.match(text, start)
        if marker:
            return text[: marker.end()]
        return (text[:start] + text[start:].partition("\n")[0]).rstrip()

    def last(self, text: str) -> str:
        """The marker that a text ends in, or else its last line."""
        markers = self.find_all(text)
        ends_in_one = markers and text.endswith(markers[-1])
        return markers[-1] if ends_in_one else text.rpartition("\n")[2].strip()


def closes_a_pair(marker: str, source: str) -> bool:
    """Whether the template opens something that this marker ends, as </tool_call> does."""
    openers = {marker.replace("end", word) for word in ("begin", "start", "")}
    openers |= {marker.replace("END", word) for word in ("BEGIN", "START")}
    openers |= {marker.replace("/", "", 1), f"<|{marker[1:-2]}>"}
    return any(opener in source for opener in openers - {marker, "<||>"})
