"""A prompt and its completion: two strings, or two lists of messages."""

import re

from msgspec import structs

from tokenmill._base.chat import Chat, Completion, Message, joined
from tokenmill._input.shapes.known.transcript import warn_if_transcript
from tokenmill._input.shapes.messages.chats import (
    ANSWER_COLUMNS,
    EXCHANGE_FIELDS,
    answer,
    make_chat,
)
from tokenmill._input.shapes.messages.turns import read_messages
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.values import as_text

_STORED_MESSAGES = re.compile(r"""\[\s*\{\s*["'](role|content)["']\s*:""")


def _convert(row: Row) -> Chat | Completion:
    prompt, completion = row.fields["prompt"], row.fields["completion"]
    if prompt_has_turns := has_turns(prompt):
        messages = read_messages(prompt, '"prompt"', row)
        # The answers inside a prompt are context, as they are in TRL.
        for message in messages:
            message.train = message.train and message.role != "assistant"
    else:
        messages = [Message("user", text := as_text(prompt, '"prompt"'))]
        warn_if_transcript(text, row)

    if isinstance(completion, dict) and ("role" in completion or "from" in completion):
        completion = [completion]
    # If the prompt is text, so is the completion, even one that looks like a list of messages.
    if isinstance(completion, list | tuple) or (prompt_has_turns and has_turns(completion)):
        return make_chat(_continued(messages, read_messages(completion, '"completion"', row)), row)

    chat = make_chat(_continued(messages, [answer(row, "completion")]), row)
    # Two strings and nothing else can be trained without a chat template.
    match chat:
        case Chat([Message("user", str(asked)), Message(_, str(answered), None)], None, None):
            return chat if prompt_has_turns else Completion(asked, answered)
    return chat


def _continued(prompt: list[Message], completion: list[Message]) -> list[Message]:
    """A prompt that ends in part of an answer is a prefill, which the completion goes on with."""
    last, first = prompt[-1:], completion[:1]
    if [m.role for m in last + first] != ["assistant"] * 2 or last[0].tool_calls:
        return prompt + completion
    whole = joined(last[0], first[0])
    if whole.mask and not first[0].reasoning:
        # Whatever the template writes before the prefill, such as an empty <think> block, is
        # part of the prompt too.
        whole.mask = structs.replace(whole.mask, reasoning=True)
    return [*prompt[:-1], whole, *completion[1:]]


def has_turns(value: object) -> bool:
    """Whether the value is a list of messages, perhaps saved as a string."""
    if isinstance(value, str):
        return _STORED_MESSAGES.match(value) is not None
    return isinstance(value, list | tuple)


COMPLETION = Shape(
    "completion",
    _convert,
    {"prompt": ("prompt",), "completion": ("completion", *ANSWER_COLUMNS)},
    EXCHANGE_FIELDS,
)
