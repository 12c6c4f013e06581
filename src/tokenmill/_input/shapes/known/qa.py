"""A question and its answer."""

from tokenmill._base.chat import Chat
from tokenmill._input.shapes.known.alpaca import history
from tokenmill._input.shapes.messages.chats import (
    ANSWER_COLUMNS,
    EXCHANGE_FIELDS,
    answer,
    make_chat,
    question,
)
from tokenmill._input.shapes.shape import Row, Shape


def _convert(row: Row) -> Chat:
    return make_chat([*history(row), question(row, "question"), answer(row, "answer")], row)


QA = Shape(
    "qa",
    _convert,
    {
        "question": ("question", "q", "query", "problem", "user", "human"),
        "answer": ("answer", *ANSWER_COLUMNS, "assistant"),
    },
    {**EXCHANGE_FIELDS, "input": (), "history": ("history",)},
)
