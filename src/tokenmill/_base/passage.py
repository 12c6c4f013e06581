"""A sample as people read it."""

from typing import Literal

from msgspec import Struct


class Stretch(Struct, frozen=True):
    text: str
    trained: bool = False
    # The text of a gap says how much was left out there.
    kind: Literal["text", "special", "gap"] = "text"


class Passage(Struct, frozen=True, kw_only=True):
    source: str = ""
    # As file:line.
    place: str = ""
    tokens: int
    trained_tokens: int
    stretches: list[Stretch]
