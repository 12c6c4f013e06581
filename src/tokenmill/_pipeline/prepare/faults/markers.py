"""Markers in the text: those of another model, and those that the template would misread."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from tokenmill._base.chat import Chat, Message, Record, Text
from tokenmill._base.concerns import FOREIGN_MARKERS, MISREAD_ANSWER
from tokenmill._base.model import Model
from tokenmill._base.texts import any_of
from tokenmill._pipeline.prepare.answers import Answer, Finding

# Llama 2's are ordinary text even to Llama 2, so a model with no template may be taught them.
_PLAIN_MARKERS = ("[INST]", "[/INST]", "<<SYS>>", "<</SYS>>")
# These are listed by family. A pattern such as <|word|> would also match placeholders and code.
_MARKERS = (
    *("<|im_start|>", "<|im_end|>", "<|im_sep|>", "<|endoftext|>"),
    *(*_PLAIN_MARKERS, "</s>"),
    *("<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<|eom_id|>"),
    *("<|begin_of_text|>", "<|end_of_text|>", "<|header_start|>", "<|header_end|>", "<|eot|>"),
    *("<start_of_turn>", "<end_of_turn>"),
    *("<|system|>", "<|user|>", "<|assistant|>", "<|end|>"),
    *("<|start|>", "<|channel|>", "<|message|>", "<|return|>"),
    *("<｜User｜>", "<｜Assistant｜>", "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"),
    *("<|START_OF_TURN_TOKEN|>", "<|END_OF_TURN_TOKEN|>"),
    *("<|start_of_role|>", "<|end_of_role|>"),
)
# A search is fast only if all that it looks for starts with the same character.
_IN_ANGLES = any_of(marker for marker in _MARKERS if marker[0] == "<")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_QUOTES = frozenset("\"'“”‘’«»「」")
_PROMPT_ROLES = frozenset(["system", "developer", "user"])

MisreadMarker = Callable[[Chat, Message], str | None]


def misread_answers(
    chats: Mapping[int, Chat], answers: Sequence[Answer], misread_marker: MisreadMarker
) -> Iterator[Finding]:
    for answer in [answer for answer in answers if "<" in answer.text]:
        if marker := misread_marker(chats[answer.row], answer.message):
            detail = (
                f"message {answer.number} mentions {marker}, which the template takes for its own"
            )
            yield Finding(MISREAD_ANSWER, answer.row, detail, answer)


def own_markers(model: Model, templates: Collection[str]) -> str:
    """Return a text that holds every marker which is not foreign to the model."""
    tokens = (token.content for token in model.added_tokens)
    return "\n".join([*(templates or _PLAIN_MARKERS), *tokens])


def foreign_markers(
    records: Mapping[int, Record],
    chats: Mapping[int, Chat],
    answers: Sequence[Answer],
    own: str,
) -> Iterator[Finding]:
    """Search prompts and answers, but not tool results, which hold whatever the tool found."""
    # Each is a row, the number of a message or 0 for plain text, and the text.
    suspects = [
        (row, number, text)
        for row, chat in chats.items()
        for number, m in enumerate(chat.messages, 1)
        if m.role in _PROMPT_ROLES
        and _has_marker(text := m.content if type(m.content) is str else "".join(m.texts()))
    ]
    suspects += [(a.row, a.number, a.text) for a in answers if _has_marker(a.text)]
    suspects += [
        (a.row, a.number, a.reasoning) for a in answers if a.reasoning and _has_marker(a.reasoning)
    ]
    if len(chats) < len(records):
        suspects += [
            (row, 0, r.text)
            for row, r in records.items()
            if type(r) is Text and _has_marker(r.text)
        ]
    if not suspects:
        return
    # Where the data spells one of the model's own tokens, the labeller reports `control_text`.
    foreign = any_of(marker for marker in _MARKERS if marker not in own)
    for row, number, text in sorted(suspects):
        if marker := _marker_in_use(text, foreign):
            where = f"message {number}" if number else "the text"
            yield Finding(FOREIGN_MARKERS, row, f"{where} has {marker}")


def _has_marker(text: str) -> object:
    # Looking for one character is many times faster than looking for several.
    return ("<" in text and _IN_ANGLES.search(text)) or ("[" in text and "INST]" in text)


def _marker_in_use(text: str, markers: re.Pattern[str]) -> str | None:
    """A marker in code or in quotes is being talked about."""
    prose = _CODE.sub(" ", text).rstrip()
    for found in markers.finditer(prose):
        # </s> is also HTML, so it counts only at the very end, and with no <s> that it closes.
        if found[0] == "</s>" and (found.end() < len(prose) or "<s>" in prose):
            continue
        start, end = found.span()
        if not (prose[start - 1 : start] in _QUOTES and prose[end : end + 1] in _QUOTES):
            return found[0]
    return None
