"""A template's markers, such as <|im_end|>, </think> or [INST]. No label begins inside one."""

import re
from collections.abc import Iterable

from tokenmill._base.model import AddedToken
from tokenmill._base.texts import any_of, shared_length

_LOOKS_LIKE_A_MARKER = r"<[^<>\s]{1,64}>|\[/?[A-Z_]{2,32}\]"


class Markers:
    def __init__(self, added_tokens: Iterable[AddedToken]) -> None:
        contents = {token.content for token in added_tokens if token.content.strip()}
        unusual = {text for text in contents if not re.fullmatch(_LOOKS_LIKE_A_MARKER, text)}
        self.tokens = contents
        self._marker = re.compile(f"{any_of(unusual).pattern}|{_LOOKS_LIKE_A_MARKER}")
        self._unit = re.compile(f"{self._marker.pattern}|[A-Za-z]+")

    def find_all(self, text: str) -> list[str]:
        return self._marker.findall(text)

    def shared(self, left: str, right: str) -> int:
        """The length of the start that two texts share, short of any marker or word they split."""
        length = shared_length(left, right)
        if length == len(left):
            return length
        for text in (left, right):
            for unit in self._unit.finditer(text, max(0, length - 80), length + 80):
                if unit.start() < length < unit.end():
                    length = unit.start()
        return length

    def through_first(self, text: str) -> str:
        """The text up to the end of its first marker. Plain-text markers end with their line."""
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

    def closes_a_pair(self, marker: str, text: str) -> bool:
        """Whether the text opens something that the marker ends, as </tool_call> does."""
        openers = {marker.replace("end", word) for word in ("begin", "start")}
        openers |= {marker.replace("/", "", 1), f"<|{marker[1:-2]}>"}
        return any(opener in text for opener in openers - {marker})
