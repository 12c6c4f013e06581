"""Answers that are empty, are a spreadsheet's error value, were cut off, or lack their context."""

from collections.abc import Iterator, Mapping, Sequence

from tokenmill._base.chat import Chat, Message
from tokenmill._base.concerns import CUT_OFF_ANSWER, EMPTY_ANSWER, ERROR_VALUE, MISSING_CONTEXT
from tokenmill._input.shapes import Logged
from tokenmill._input.shapes.endings import cut_off_by, ending_keys
from tokenmill._input.shapes.values import quoted
from tokenmill._labelling.templates.dialect import inline_reasoning
from tokenmill._pipeline.prepare.answers import Answer, Finding

_ERROR_VALUES = frozenset(
    [
        *("#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
        *("#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#GETTING_DATA", "#ERROR!"),
        # A CSV export has them in the spreadsheet's language: German, French, Spanish and Russian.
        *("#NV", "#BEZUG!", "#WERT!", "#VALEUR!", "#NOM?", "#N/D", "#¡REF!", "#¡VALOR!"),
        *("#¡DIV/0!", "#¿NOMBRE?", "#Н/Д", "#ССЫЛКА!", "#ЗНАЧ!", "#ДЕЛ/0!", "#ИМЯ?"),
    ]
)
_REASONING_TAGS = {"<think>": "</think>", "<thinking>": "</thinking>"}


def faults_of_text(answers: Sequence[Answer]) -> Iterator[Finding]:
    # Nearly every answer starts with a letter or a digit, which none of these faults does.
    for answer in [answer for answer in answers if not answer.text[:1].isalnum()]:
        row, where, text = answer.row, f"message {answer.number}", answer.text.strip()
        if text in _ERROR_VALUES:
            yield Finding(ERROR_VALUE, row, f"{where} is {quoted(text)}", answer)
        elif not text or text.endswith("</think>"):
            if lack := _emptiness(answer.message):
                yield Finding(EMPTY_ANSWER, row, f"{where} {lack}", answer)
        elif text[0] == "<":
            for opening, closing in _REASONING_TAGS.items():
                if text.startswith(opening) and closing not in "".join(answer.message.texts()):
                    detail = f"{where} opens {opening} and never closes it"
                    yield Finding(CUT_OFF_ANSWER, row, detail, answer)


def _emptiness(message: Message) -> str | None:
    """The whole message counts here, since an answer whose text is masked is not empty."""
    if message.tool_calls:
        return None
    text = "".join(message.texts())
    inline = inline_reasoning(text)
    if text[inline.end() if inline else 0 :].strip():
        return None
    reasoning = message.reasoning or (inline[1] if inline else "")
    return "has reasoning and nothing after it" if reasoning.strip() else "is empty"


def without_context(answers: Sequence[Answer]) -> Iterator[Finding]:
    for answer in answers:
        if (keys := answer.message.extra) and (what := keys.get(MISSING_CONTEXT.code)):
            detail = f"message {answer.number} follows something that cannot be shown: {what}"
            yield Finding(MISSING_CONTEXT, answer.row, detail, answer)


def stopped_early(
    chats: Mapping[int, Chat],
    answers: Sequence[Answer],
    rows: Sequence[object],
    logged: Mapping[int, Logged],
) -> Iterator[Finding]:
    """Read each answer's stop reason. The last answer's may be in the response or a column."""
    of_last = {row: own.cut_off for row, own in logged.items() if own.cut_off}
    if ending_keys(tuple(set().union(*[row for row in rows if isinstance(row, dict)]))):
        for number, row in enumerate(rows):
            if isinstance(row, dict) and (reason := cut_off_by(row)):
                of_last.setdefault(number, f"the row has {reason}")
    for answer in answers:
        if (keys := answer.message.extra) and (reason := cut_off_by(keys)):
            detail = f"message {answer.number} has {reason}"
            yield Finding(CUT_OFF_ANSWER, answer.row, detail, answer)
        elif answer.row in of_last:
            later = reversed(range(answer.number, len(messages := chats[answer.row].messages)))
            if all(messages[at].role != "assistant" for at in later):
                yield Finding(CUT_OFF_ANSWER, answer.row, of_last[answer.row], answer)
