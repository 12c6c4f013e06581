"""RAFT: retrieved documents and a question, answered with reasoning and quotations."""

import re

from tokenmill._base.chat import Chat, Message
from tokenmill._base.errors import RowError
from tokenmill._input.shapes.messages.chats import (
    CHAT_FIELDS,
    answer_text,
    make_chat,
    optional_text,
)
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.values import as_text

SYSTEM_PROMPT = "Answer the user's question from the documents that come with it."
USER_PROMPT = (
    "Question: {question}\n\n"
    "Documents:\n{context}\n\n"
    "Work out the answer from these documents, step by step. Put any words that you copy from "
    "them between ##begin_quote## and ##end_quote##. Finish with <ANSWER>: and a short final "
    "answer."
)


def split_instruction(instruction: str) -> tuple[str, list[str]]:
    """The question, which is the last line, and the lines of the documents before it."""
    *documents, question = instruction.rstrip("\r\n").split("\n")
    return question, documents


def raft_messages(
    question: str,
    context: str,
    answer: str,
    system_prompt: str = SYSTEM_PROMPT,
    user_prompt: str = USER_PROMPT,
) -> list[Message]:
    # Not str.format, since a user's prompt may hold other braces.
    values = {"{question}": question, "{context}": context}
    asked = re.sub(r"\{(question|context)\}", lambda slot: values[slot[0]], user_prompt)
    return [Message("system", system_prompt), Message("user", asked), Message("assistant", answer)]


def _convert(row: Row) -> Chat:
    question, documents = split_instruction(as_text(row.fields["instruction"], '"instruction"'))
    if not documents:
        raise RowError(
            '"instruction" has no documents', "Put them on the lines before the question."
        )
    system = optional_text(row.fields, "system") or SYSTEM_PROMPT
    answer = answer_text(row, "cot_answer")
    return make_chat(raft_messages(question, "\n".join(documents), answer, system), row)


RAFT = Shape(
    "raft",
    _convert,
    {"instruction": ("instruction",), "cot_answer": ("cot_answer",)},
    CHAT_FIELDS,
    spare=("question", "context", "oracle_context", "answer"),
)
