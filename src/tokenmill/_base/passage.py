"""A sample decoded for people to read."""

from typing import Literal

from msgspec import Struct


class Stretch(Struct, frozen=True):
    """A run of text that is shown in one style."""

    text: str
    trained: bool = False
    # A gap stands where a long passage was abridged. Its text says how much was left out.
    kind: Literal["text", "special", "gap"] = "text"
    # These name its part of the chat and why its answer is not trained, where they are known.
    part: str = ""
    why_untrained: str = ""


class Passage(Struct, frozen=True, kw_only=True):
    source: str = ""
    # As file:line.
    place: str = ""
    split: str = ""
    # Whether its input row gave other samples too.
    is_part: bool = False
    tokens: int
    trained_tokens: int
    stretches: list[Stretch]
