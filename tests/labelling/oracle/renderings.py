"""A chat as transformers renders it, in each of the forms that docs/labels.md allows.

Templates disagree on the form of a message, such as whether content is a string or a list of parts.
The oracle does not know which form tokenmill chose, so it looks for one that gives the same text.
"""

import json
import re
from datetime import datetime
from itertools import product
from typing import NamedTuple
from unittest.mock import patch

from transformers.utils import chat_template_utils

_INLINE = re.compile(r"<think>\n(.*)\n</think>\n\n(.*)", re.DOTALL)
_ABSENT = "absent"
_BOTH = (False, True)


class Form(NamedTuple):
    # How reasoning is written into the content. With None, it has a field of its own.
    inline_reasoning: str | None
    parts: bool
    string_arguments: bool
    no_content: str | None
    # Whether content that the data gives as an empty string stays so.
    keeps_empty: bool


_INLINE_STYLES = (None, "<think>\n{}\n</think>\n\n", "<think>{}</think>")
FORMS = [
    Form(*choice) for choice in product(_INLINE_STYLES, _BOTH, _BOTH, ("", _ABSENT, None), _BOTH)
]


class Renderings:
    """The renderings of one chat in one form. Each is None if the template raises."""

    def __init__(self, tokenizer, row, form):
        self.form = form
        self.messages = [_in_form(message, form) for message in row["messages"]]
        self.tokenizer, self._row, self._texts = tokenizer, row, {}

    def prompt(self, index):
        """What the model is given at inference, to write message `index`."""
        return self._render(index, True)

    def through(self, index):
        """The chat as it stands when message `index` is its last."""
        return self._render(index + 1, False)

    def whole(self):
        return self._render(len(self.messages), False)

    def _render(self, count, is_prompt):
        if (count, is_prompt) not in self._texts:
            try:
                with patch.object(chat_template_utils, "datetime", _DefaultDate):
                    text = self._apply_template(self.messages[:count], is_prompt)
            except Exception:
                text = None
            self._texts[count, is_prompt] = text
        return self._texts[count, is_prompt]

    def _apply_template(self, messages, is_prompt):
        tokenizer = self.tokenizer
        given = {"tools": self._row.get("tools"), "add_generation_prompt": is_prompt}
        given |= self._row.get("chat_template_kwargs", {})
        if self.form.no_content is not None:
            return tokenizer.apply_chat_template(messages, tokenize=False, **given)
        # apply_chat_template removes null values, so call the function that it renders with.
        [text], _ = chat_template_utils.render_jinja_template(
            [messages],
            chat_template=tokenizer.chat_template,
            **tokenizer.special_tokens_map,
            **given,
        )
        return text


class _DefaultDate(datetime):
    """Gives a template tokenmill's default --date as today's."""

    @classmethod
    def now(cls):
        return cls(2025, 1, 1)


def in_each_form(tokenizer, row):
    """The chat's renderings in each form that makes a difference to its messages."""
    distinct = {}
    for form in FORMS:
        renderings = Renderings(tokenizer, row, form)
        distinct.setdefault(json.dumps(renderings.messages), renderings)
    return list(distinct.values())


def _in_form(message, form):
    message = {key: value for key, value in message.items() if key != "weight"}
    stays_empty = form.keeps_empty and message.get("content") == ""
    content, reasoning = message.pop("content", None) or "", message.pop("reasoning_content", None)
    if inline := _INLINE.fullmatch(content):
        reasoning, content = inline.groups()
    if reasoning and form.inline_reasoning:
        content = form.inline_reasoning.format(reasoning) + content
    elif reasoning:
        message |= dict.fromkeys(("reasoning_content", "thinking", "reasoning"), reasoning)

    if "tool_calls" in message:
        message["tool_calls"] = [_call_in_form(call, form) for call in message["tool_calls"]]
        if not content and form.no_content != "" and not stays_empty:
            return message if form.no_content == _ABSENT else message | {"content": None}
    return message | {"content": [{"type": "text", "text": content}] if form.parts else content}


def _call_in_form(call, form):
    arguments = call["function"]["arguments"]
    if isinstance(arguments, str):
        arguments = json.loads(arguments)
    if form.string_arguments:
        arguments = json.dumps(arguments)
    return call | {"function": call["function"] | {"arguments": arguments}}
