"""Divides a sample into turns, folds its long results, and gives it as terminal text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from tokenmill._base.passage import Stretch
from tokenmill._base.wording import counted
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
_ROLE_OF_PART = {
    **dict.fromkeys(("system", "tool_definitions"), "system"),
    **dict.fromkeys(("reasoning", "answers", "calls"), "assistant"),
    "user": "user",
    "tool_results": "tool",
}
# A folded text keeps so many lines and characters of its start, and of its end.
_HEAD, _TAIL = (6, 500), (2, 160)
_LINES_OF_A_REQUEST = 60


def turns_of(stretches: Sequence[Stretch]) -> list[tuple[str, list[Stretch]]]:
    """Give each turn with its role, which is empty if the parts are not known."""
    turns: list[tuple[str, list[Stretch]]] = []
    between: list[Stretch] = []
    for stretch in stretches:
        if not (role := _ROLE_OF_PART.get(stretch.part)):
            between.append(stretch)
            continue
        if not turns or turns[-1][0] != role:
            closing = _closing(between) if turns else 0
            if closing:
                turns[-1][1].extend(between[:closing])
            turns.append((role, []))
            del between[:closing]
        turns[-1][1].extend([*between, stretch])
        between = []
    turns = turns or [("", [])]
    turns[-1][1].extend(between)
    return turns


def _closing(between: Sequence[Stretch]) -> int:
    """Count the template's stretches that end a turn. The others open the next."""
    specials = [at for at, own in enumerate(between) if own.kind == "special"]
    trained = next((at for at, own in enumerate(between) if not own.trained), len(between))
    end = max(trained * (trained < len(between)), specials[0] + 1 if len(specials) > 1 else 0)
    return end + (0 < end < len(between) and between[end].text.isspace())


def folded(stretch: Stretch, phrase: str = "") -> tuple[str, str, str, str] | None:
    """Cut a long result into its start, middle and end, and word the middle's size."""
    text = stretch.text
    # Some agents get their results as the user's messages.
    is_pasted = stretch.part == "user" and text.count("\n") > _LINES_OF_A_REQUEST
    if stretch.trained or not (is_pasted or stretch.part in ("tool_results", "tool_definitions")):
        return None
    head = "".join(text[: _HEAD[1]].splitlines(keepends=True)[: _HEAD[0]])
    tail = "".join(text[-_TAIL[1] :].splitlines(keepends=True)[-_TAIL[0] :])
    middle = text[len(head) : max(len(text) - len(tail), 0)]
    lines = middle.count("\n")
    if (lines < _HEAD[0] and len(middle) < _HEAD[1]) or (phrase and phrase.lower() in text.lower()):
        return None
    size = counted(lines, "more line") if lines > 1 else counted(len(middle), "more character")
    return head, middle, tail, size


def with_folds(stretches: Iterable[Stretch], phrase: str) -> Iterator[Stretch]:
    for stretch in stretches:
        if parts := folded(stretch, phrase):
            head, _, tail, size = parts
            gap = Stretch(f"… {size}, which --full shows …\n", kind="gap")
            yield from (Stretch(head.removesuffix("\n") + "\n"), gap, Stretch(tail))
        else:
            yield stretch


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
