"""Answers that are empty, are a spreadsheet's error value, or end inside their reasoning."""

from collections.abc import Iterator, Sequence

from tokenmill._base.chat import ImageMessage, Message
from tokenmill._base.concerns import CUT_OFF_ANSWER, EMPTY_ANSWER, ERROR_VALUE
from tokenmill._input.shapes.values import quoted
from tokenmill._labelling.templates.dialect import INLINE_REASONING
from tokenmill._pipeline.encode.content.subjects import Answer, Finding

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
            yield Finding(ERROR_VALUE, row, f"{where} is {quoted(text)}")
        elif not text or text.endswith("</think>"):
            if lack := _emptiness(answer.message):
                yield Finding(EMPTY_ANSWER, row, f"{where} {lack}")
        elif text[0] == "<":
            for opening, closing in _REASONING_TAGS.items():
                if text.startswith(opening) and closing not in "".join(answer.message.texts()):
                    detail = f"{where} opens {opening} and never closes it"
                    yield Finding(CUT_OFF_ANSWER, row, detail)


def _emptiness(message: Message) -> str | None:
    """The whole message counts here, since an answer whose text is masked is not empty."""
    if message.tool_calls or isinstance(message, ImageMessage):
        return None
    text = "".join(message.texts())
    inline = INLINE_REASONING.match(text)
    if text[inline.end() if inline else 0 :].strip():
        return None
    reasoning = message.reasoning or (inline[1] if inline else "")
    return "has reasoning and nothing after it" if reasoning.strip() else "is empty"
