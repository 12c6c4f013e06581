"""Seeded chats in OpenAI's form, with a unique marker word at each end of every field.

A marker says where it is from: `say3x0q` is the first marker in the content of message 3. So any
text that a template renders can be traced to the data by looking at the text alone.

This module imports only the standard library.
"""

import json
import random
import re
from itertools import pairwise
from typing import NamedTuple

# sys, ask, say and got are the content of system, user, assistant and tool messages. why is an
# answer's reasoning, arg a call's argument, and def a tool's description.
MARKER = re.compile(r"(sys|ask|say|got|why|arg|def)(\d+)x(\d+)q")
_FILLERS = [" ", " ", " and ", ", café 潮 ", "\n", ".\n\n- ", ' "so" ', " a<b & c's "]
TOOLS = ["tide", "wind_speed"]


class Marker(NamedTuple):
    kind: str
    message: int
    number: int

    def __str__(self):
        return f"{self.kind}{self.message}x{self.number}q"


def find_markers(text):
    """Each marker in the text, with its start and end."""
    return [(Marker(m[1], int(m[2]), int(m[3])), *m.span()) for m in MARKER.finditer(text)]


def markers_in(value):
    """The markers of a text, a message or a row, in order."""
    text = value if isinstance(value, str) else json.dumps(value)
    return [marker for marker, _, _ in find_markers(text)]


def renumbered(text, places):
    """The text with each marker's message number replaced by its entry in `places`."""

    def moved(found):
        marker = Marker(found[1], int(found[2]), int(found[3]))
        return (
            found[0]
            if marker.kind == "def"
            else str(marker._replace(message=places[marker.message]))
        )

    return MARKER.sub(moved, text)


def generate(seed, length, **fixed):
    """A row of about `length` messages. The seed chooses the `Habits` that are not fixed."""
    rng = random.Random(f"{seed} {length}")
    return _Writer(rng, Habits.drawn(rng)._replace(**fixed)).row(length)


def short_chats(seed, count):
    """Rows of 2 to 14 messages. The first few are simple enough for most templates."""
    plain = Habits()._asdict()
    simple = [
        (2, {}),
        (5, {"system": True}),
        (4, {"reasoning": 1}),
        (4, {"calls": 1}),
        (8, {"calls": 0.7, "reasoning": 0.7}),
        (6, {"calls": 1, "parallel": 1, "text_beside": 0.5}),
    ]
    rows = [generate(seed, length, **plain | habits) for length, habits in simple[:count]]
    rng = random.Random(seed)
    return rows + [generate(f"{seed} {n}", rng.randint(2, 14)) for n in range(count - len(rows))]


def long_chat(seed, length, calls=0.95):
    """By default an agent's trace: a few rounds of many calls, with reasoning in a few turns."""
    habits = Habits(system=True, calls=calls, reasoning=0.1, string_arguments=True)
    return generate(seed, length, **habits._asdict())


class Habits(NamedTuple):
    """How one chat is written. A number is the chance for each answer."""

    system: bool = False
    calls: float = 0
    parallel: float = 0
    text_beside: float = 0
    reasoning: float = 0
    empty: float = 0
    untrained: float = 0
    # A message that breaks the alternation of user and assistant.
    out_of_turn: float = 0
    inline_reasoning: bool = False
    string_arguments: bool = False
    outer_spaces: bool = False
    ends_anywhere: bool = False
    defines_tools: bool = True
    names_results: bool = True
    enable_thinking: bool | None = None

    @classmethod
    def drawn(cls, rng):
        return cls(
            system=rng.random() < 0.4,
            calls=rng.choice([0, 0.5, 0.8]),
            parallel=rng.choice([0, 0, 0.5]),
            text_beside=rng.choice([0, 0.5]),
            reasoning=rng.choice([0, 0, 0.4, 1]),
            empty=rng.choice([0, 0, 0, 0, 0.3]),
            untrained=rng.choice([0, 0, 0, 0, 0.3]),
            out_of_turn=rng.choice([0, 0, 0, 0, 0.4]),
            inline_reasoning=rng.random() < 0.2,
            string_arguments=rng.random() < 0.5,
            outer_spaces=rng.random() < 0.2,
            ends_anywhere=rng.random() < 0.25,
            defines_tools=rng.random() < 0.8,
            names_results=rng.random() < 0.5,
            enable_thinking=rng.choice([None, None, None, None, True, False]),
        )


class _Writer:
    def __init__(self, rng, habits):
        self.rng, self.habits, self.messages = rng, habits, []

    def row(self, length):
        messages, habits = self.messages, self.habits
        if habits.system and length > 2:
            messages.append({"role": "system", "content": self.text("sys")})
        while len(messages) < length:
            messages.append({"role": "user", "content": self.text("ask")})
            while len(messages) + 2 < length and self.happens(habits.calls):
                self.calls_and_results()
            if self.happens(habits.out_of_turn):
                messages.append(self.extra_message())
            content = "" if self.happens(habits.empty) else self.text("say")
            messages.append(self.answer({"content": content}))
        if habits.ends_anywhere and len(messages) > 3:
            del messages[-self.rng.randint(1, 2) :]
        answers = [message for message in messages if message["role"] == "assistant"]
        if not answers:
            messages.append(self.answer({"content": self.text("say")}))
            answers = messages[-1:]
        self.rng.choice(answers).pop("weight", None)
        for before, after in pairwise(messages):
            # Two answers in a row may be joined, and masks are judged elsewhere.
            if before["role"] == after["role"] and before.get("weight") != after.get("weight"):
                before.pop("weight", None)
                after.pop("weight", None)

        row = {"messages": messages}
        if habits.calls and habits.defines_tools:
            row["tools"] = [_definition(number, name) for number, name in enumerate(TOOLS)]
        if habits.enable_thinking is not None:
            row["chat_template_kwargs"] = {"enable_thinking": habits.enable_thinking}
        return row

    def extra_message(self):
        role = self.rng.choice(["user", "user", "system", "assistant"])
        if role == "assistant":
            return self.answer({"content": self.text("say")})
        return {"role": role, "content": self.text("ask" if role == "user" else "sys")}

    def calls_and_results(self):
        count = self.rng.randint(2, 3) if self.happens(self.habits.parallel) else 1
        calls = [self.call(number) for number in range(count)]
        content = self.rng.choice([{}, {"content": None}, {"content": ""}])
        if self.happens(self.habits.text_beside):
            content = {"content": self.text("say")}
        self.messages.append(self.answer(content | {"tool_calls": calls}))
        for call in calls:
            about = {"tool_call_id": call["id"]}
            if self.habits.names_results:
                about["name"] = call["function"]["name"]
            self.messages.append({"role": "tool", **about, "content": self.text("got")})

    def call(self, number):
        index = len(self.messages)
        arguments = {"port": str(Marker("arg", index, number)), "days": self.rng.randint(1, 9)}
        if self.habits.string_arguments:
            arguments = json.dumps(arguments)
        function = {"name": self.rng.choice(TOOLS), "arguments": arguments}
        # Mistral's templates insist on nine letters or digits.
        return {"id": f"call{index:04}{number}", "type": "function", "function": function}

    def answer(self, fields):
        if self.happens(self.habits.reasoning):
            reasoning = self.text("why").strip()
            if self.habits.inline_reasoning:
                content = (fields.get("content") or "").lstrip()
                fields["content"] = f"<think>\n{reasoning}\n</think>\n\n{content}"
            else:
                fields["reasoning_content"] = reasoning
        if self.happens(self.habits.untrained):
            fields["weight"] = 0
        return {"role": "assistant", **fields}

    def text(self, kind):
        first, last = (Marker(kind, len(self.messages), number) for number in (0, 1))
        text = f"{first}{self.rng.choice(_FILLERS)}{last}"
        if self.habits.outer_spaces:
            return self.rng.choice(["", " ", "\n"]) + text + self.rng.choice(["", " ", "\n\n"])
        return text

    def happens(self, chance):
        return self.rng.random() < chance


def _definition(number, name):
    properties = {
        "port": {"type": "string", "description": "Where"},
        "days": {"type": "integer", "description": "How far ahead"},
    }
    parameters = {"type": "object", "properties": properties, "required": ["port"]}
    described = {"name": name, "description": str(Marker("def", 0, number))}
    return {"type": "function", "function": described | {"parameters": parameters}}
