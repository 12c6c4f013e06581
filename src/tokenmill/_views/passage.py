"""A sample as terminal text."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from tokenmill._base.passage import Stretch
from tokenmill._views.terminal import Terminal, harmless, width_of

# A text and its style.
_Piece = tuple[str, str]

_BRACKETS = re.compile("[⟦⟧]")
_WORD = re.compile(r"[^ ]+ ?| ")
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


def passage_lines(stretches: Iterable[Stretch], terminal: Terminal) -> list[str]:
    """Every line has a margin, so that data cannot pass for a heading of ours."""
    lines: list[list[_Piece]] = [[]]
    for text, style in _pieces(stretches, terminal):
        first, *others = harmless(text).split("\n")
        lines[-1].append((first, style))
        lines += [[(other, style)] for other in others]
    if not any(text for text, _ in lines[-1]):
        lines.pop()
    # A pipe gets whole lines, which are easier to search.
    room = max(terminal.columns - 4, 20) if terminal.is_interactive else None
    return [
        terminal.styled("  ┆" if at else "  │", "dim")
        + (" " + "".join(terminal.styled(*piece) for piece in part) if part else "")
        for line in lines
        for at, part in enumerate(_folded(line, room))
    ]


def _pieces(stretches: Iterable[Stretch], terminal: Terminal) -> Iterator[_Piece]:
    for trained, alike in groupby(stretches, lambda stretch: stretch.trained):
        if terminal.has_colour:
            # Mark trained line breaks, which would be invisible.
            line_break = "↵\n" if trained else "\n"
            for stretch in alike:
                yield stretch.text.replace("\n", line_break), _STYLES[stretch.kind, trained]
        else:
            text = "".join(stretch.text for stretch in alike)
            text = _BRACKETS.sub(lambda found: ascii(found[0])[1:-1], text)
            yield f"⟦{text}⟧" if trained else text, ""


def _folded(line: list[_Piece], room: int | None) -> list[list[_Piece]]:
    if room is None:
        return [[piece for piece in line if piece[0]]]
    parts: list[list[_Piece]] = [[]]
    used = 0
    for text, style in line:
        for word in _WORD.findall(text):
            for unit in [word] if width_of(word) <= room else word:
                if used + width_of(unit) > room:
                    parts.append([])
                    used = 0
                used += width_of(unit)
                is_same = parts[-1] and parts[-1][-1][1] == style
                parts[-1].append(((parts[-1].pop()[0] if is_same else "") + unit, style))
    return parts
