"""Stand-ins for the chat that led to a rollout's ids: each differs from the plainest in one way."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from jinja2 import nodes
from msgspec import Struct, structs

from tokenmill._base.chat import Chat, Message, Role, ToolCall

# These are the last texts of the last answer and of its last call. The new text is found after
# them.
ANSWER_END, _CALL_END = "Zq2end", "Zq5end"
_SEARCHING_METHODS = ("startswith", "endswith", "find", "rfind", "count")
_WHOLE_CHAT = "Render the whole chat with prompt()."


class History(Struct, frozen=True):
    # This says whether the last answer is tool calls: one for each result that follows, and at
    # least one.
    has_calls: bool
    system: str = ""
    system_role: Role = "system"
    tools: int = 0
    # This counts the rounds of a question and its answer before the last question.
    rounds: int = 0
    # Every round has this many calls, each with its result.
    steps: int = 0
    question: str = "Zq1"
    reasoning: str | None = None
    # The last answer begins with this. An answer with tool calls has no text unless this is set.
    lead_in: str = ""
    # The last calls have this name. A result's own `name` and `tool_call_id` win.
    call_name: str = "zq3"
    call_id: str = "zq6"
    argument: str = ""

    def followed_by(self, new: Chat) -> Chat:
        messages = [Message(self.system_role, self.system)] if self.system else []
        for round_ in range(self.rounds + 1):
            messages.append(Message("user", self.question))
            for step in range(self.steps):
                about = {"tool_call_id": f"zq{round_:03}{step:04}", "name": "zq8"}
                call = Message("assistant", None, self.reasoning, (self._call(0, about, "Zq9"),))
                messages += [call, Message("tool", "Zq7", extra=about)]
            if round_ < self.rounds:
                messages.append(Message("assistant", self.lead_in + "Zq9", self.reasoning))
        messages += [self._last_answer(new), *new.messages]
        tools = [_tool(name) for name in ("zq3", "zq8")[: self.tools]]
        return Chat(messages, tools or None, new.template_args)

    def answer_end(self, text: str) -> int | None:
        """Return where the last answer's own text ends in a rendering, if the template shows it."""
        before, end, _ = text.partition(_CALL_END if self.has_calls else ANSWER_END)
        return len(before + end) if end else None

    def _last_answer(self, new: Chat) -> Message:
        text = self.lead_in + ANSWER_END
        if not self.has_calls:
            return Message("assistant", text, self.reasoning)
        results = takewhile(lambda message: message.role == "tool", new.messages)
        *earlier, last = [result.extra or {} for result in results] or [{}]
        calls = [self._call(at, about, "Zq5") for at, about in enumerate(earlier)]
        calls.append(self._call(len(earlier), last, self.argument + _CALL_END))
        return Message("assistant", text if self.lead_in else None, self.reasoning, tuple(calls))

    def _call(self, number: int, result: dict[str, Any], argument: str) -> ToolCall:
        # Mistral's templates insist on ids of nine letters or digits.
        id_ = result.get("tool_call_id", f"{self.call_id}{number:06}")
        return ToolCall(result.get("name", self.call_name), {"zq4": argument}, id_)


class Variation(NamedTuple):
    history: History
    # If this history changes the text, this says what the text depends on, and what to do.
    cause: str
    remedy: str = _WHOLE_CHAT


def variations(plain: History, knows_tools: bool, words: Sequence[str]) -> Iterator[Variation]:
    def vary(cause: str, remedy: str = _WHOLE_CHAT, /, **changes: Any) -> Variation:
        return Variation(structs.replace(plain, **changes), cause, remedy)

    for rounds in (1, 2, 11):
        yield vary("the number of turns before them", rounds=rounds)
    yield vary("the system prompt", system="Zq0 other")
    yield vary("the system prompt", system="Zq0 other", system_role="developer")
    if not knows_tools:
        remedy = "Pass tools, or tools=[] if it has none."
        yield vary("whether the chat has tools", remedy, tools=int(not plain.tools))
    if plain.tools or not knows_tools:
        yield vary("the tool definitions", tools=2)
    yield vary(
        "the name of the tool that was called", 'Give each result a "name".', call_name="zq9"
    )
    yield vary("the id of the call", 'Give each result a "tool_call_id".', call_id="zq9")
    yield vary("the arguments of the call", argument="Zq5 ")
    for rounds, steps in ((0, 1), (0, 2), (1, 1)):
        yield vary("earlier tool calls", rounds=rounds, steps=steps)
    yield vary("the text of earlier messages", question="Zq1 other")
    yield vary("the text of the sampled answer", lead_in="Zq2 ")
    yield vary("whether answers have reasoning", reasoning="Zqr other")
    yield vary("whether answers have reasoning", lead_in="<think>\nZqr\n</think>\n\n")
    for word in words:
        text = f"{word} Zq0 {word}"
        yield vary(f"whether the system prompt has {word!r}", system=text)
        yield vary(f"whether an earlier message has {word!r}", question=text)
        yield vary(f"whether the sampled answer has {word!r}", lead_in=f"{word} ")
        yield vary(f"whether the tool is {word!r}", 'Give each result a "name".', call_name=word)
    yield fullest(plain, knows_tools)


def fullest(plain: History, knows_tools: bool) -> Variation:
    """Many changes at once, for a template that acts only on two of them together."""
    tools = 2 if plain.tools or not knows_tools else 0
    history = structs.replace(
        plain, system="Zq0 other", tools=tools, rounds=1, steps=1, reasoning="Zqr"
    )
    return Variation(history, "earlier messages")


def words_looked_for(template: nodes.Template) -> Iterator[str]:
    """Return the texts that a template may look for in messages, as SmolLM3's looks for
    "/no_think".
    """
    for test in template.find_all(nodes.Compare):
        sides = [test.expr, *(operand.expr for operand in test.ops)]
        if not any(map(_is_role_or_type, sides)):
            yield from (word for side in sides for word in _texts_in(side))
    for call in template.find_all(nodes.Call):
        if isinstance(call.node, nodes.Getattr) and call.node.attr in _SEARCHING_METHODS:
            yield from (word for argument in call.args for word in _texts_in(argument))


def _is_role_or_type(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Getitem):
        return isinstance(node.arg, nodes.Const) and node.arg.value in ("role", "type")
    return isinstance(node, nodes.Getattr) and node.attr in ("role", "type")


def _texts_in(node: nodes.Node) -> list[str]:
    items = node.items if isinstance(node, nodes.List | nodes.Tuple) else [node]
    values = (item.value for item in items if isinstance(item, nodes.Const))
    return [value for value in values if isinstance(value, str) and value.strip()]


def _tool(name: str) -> dict[str, Any]:
    properties = {"zq4": {"type": "string", "description": "A."}}
    parameters = {"type": "object", "properties": properties, "required": ["zq4"]}
    function = {"name": name, "description": "A.", "parameters": parameters}
    return {"type": "function", "function": function}
