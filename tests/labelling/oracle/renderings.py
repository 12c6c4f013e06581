"""A chat as transformers renders it, in each of the forms that docs/concepts/labels.md allows.

Templates disagree on the form of a message, such as whether content is a string or a list of parts.
The oracle does not know which form tokenmill chose, so it looks for one that gives the same text.
"""

import json
import re
from datetime import datetime
from itertools import pairwise, product
from typing import NamedTuple
from unittest.mock import patch

from labelling.oracle.chats import find_markers, markers_in
from transformers.utils import chat_template_utils

_INLINE = re.compile(r"<think>\n(.*)\n</think>\n\n(.*)", re.DOTALL)
# Nemotron Nano v2 writes this between the text and the call of a last answer.
_STOP_AND_HEADER = re.compile(r"<SPECIAL_12>\n<SPECIAL_11>Assistant\n")
_ABSENT = "absent"
_AS_PART = "as a part"
_BOTH = (False, True)


class Form(NamedTuple):
    # How reasoning is written into the content. With None, it has a field of its own.
    # As _AS_PART, it is a content part of its own.
    inline_reasoning: str | None
    parts: bool
    string_arguments: bool
    no_content: str | None
    # Whether content that the data gives as an empty string stays so.
    keeps_empty: bool


_INLINE_STYLES = (None, "<think>\n{}\n</think>\n\n", "<think>{}</think>", _AS_PART)
FORMS = [
    Form(*choice) for choice in product(_INLINE_STYLES, _BOTH, _BOTH, ("", _ABSENT, None), _BOTH)
]


class Renderings:
    """The renderings of one chat in one form. Each is None if the template raises."""

    def __init__(self, tokenizer, row, form):
        self.form = form
        self.messages = [_in_form(message, form) for message in row["messages"]]
        self.tokenizer, self._row, self._texts = tokenizer, row, {}
        answers = enumerate(row["messages"])
        self._trained = {n for n, m in answers if m["role"] == "assistant" and m.get("weight") != 0}

    def prompt(self, index):
        """What the model is given at inference, to write message `index`."""
        return self._render(index, True)

    def through(self, index):
        """The chat when message `index` is its last. An answer follows its own prompt there."""
        return self.mended(index)[0]

    def mended(self, index):
        """That text, and the departures from the template's own rendering that it takes."""
        finished, codes = self._render(index + 1, False), set()
        message = self.messages[index]
        if finished is None or index not in self._trained or not (prompt := self.prompt(index)):
            return finished, codes
        in_finished = {marker: end for marker, _, end in reversed(find_markers(finished))}
        placed = [(m, end) for m, _, end in find_markers(prompt) if m.kind not in ("sys", "def")]
        for marker, end in [item for item in placed if item[0] in in_finished][-1:]:
            if prompt[:end] != finished[: in_finished[marker]]:
                lead, rest = prompt[end:].rstrip(), finished[in_finished[marker] :]
                # Where the two differ only in whitespace, the prompt's is kept.
                alike = re.match(r"\s*".join(map(re.escape, ["", *lead.split()])), rest)
                finished = prompt[:end] + (lead + rest[alike.end() :] if alike else rest)
                codes.add("prompt_restored")
        own = [item for item in find_markers(finished) if item[0] in markers_in(message)]
        for (before, _, start), (after, end, _) in pairwise(own):
            gap = _STOP_AND_HEADER.search(finished, start, end)
            if gap and before.kind != after.kind == "arg":
                return finished[: gap.start()] + finished[gap.end() :], codes | {"call_joined"}
        return finished, codes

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
    if reasoning and form.inline_reasoning == _AS_PART:
        calls = [_call_in_form(call, form) for call in message.get("tool_calls", [])]
        parts = [{"type": "thinking", "thinking": reasoning}]
        parts += [{"type": "text", "text": content}] * bool(content)
        return message | {"content": parts} | ({"tool_calls": calls} if calls else {})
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
