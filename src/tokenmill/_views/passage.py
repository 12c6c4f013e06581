"""A sample as terminal text."""

import re
from itertools import groupby

from tokenmill._passage import Passage, Stretch
from tokenmill._views.terminal import Terminal

_BRACKETS = re.compile("[⟦⟧]")
_STYLES = {
    ("text", False): "",
    ("text", True): "trained",
    ("special", False): "special",
    ("special", True): "trained special",
    ("gap", False): "dim",
    ("gap", True): "dim",
}


def key_line(terminal: Terminal) -> str:
    if not terminal.has_colour:
        return "Trained text is in ⟦brackets⟧."
    trained, special = terminal.styled("underlined", "trained"), terminal.styled("bold", "special")
    return f"Trained text is {trained}, and special tokens are {special}."


def passage_lines(passage: Passage, terminal: Terminal) -> list[str]:
    """Every line has a margin, so that data cannot pass for a heading of ours."""
    parts = []
    for trained, stretches in groupby(passage.stretches, lambda stretch: stretch.trained):
        text = "".join(_styled(stretch, terminal) for stretch in stretches)
        parts.append(f"⟦{text}⟧" if trained and not terminal.has_colour else text)
    margin = terminal.styled("  │", "dim")
    lines = "".join(parts).removesuffix("\n").split("\n")
    return [f"{margin} {line}" if line else margin for line in lines]


def _styled(stretch: Stretch, terminal: Terminal) -> str:
    text = stretch.text
    if not terminal.has_colour:
        text = _BRACKETS.sub(lambda found: ascii(found[0])[1:-1], text)
    elif stretch.trained:
        # A trained line break must be seen to be trained.
        text = text.replace("\n", "↵\n")
    style = _STYLES[stretch.kind, stretch.trained]
    return "\n".join(line and terminal.styled(line, style) for line in text.split("\n"))
