"""torchtune's `Message`, and its prompt templates, which put text around a message's content."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tokenmill._base.errors import TokenmillError, suggest

Part = dict[str, Any]
Tags = tuple[str, str]


class InvalidValue(TokenmillError, ValueError):
    """Also a ValueError, which is what callers of torchtune catch."""


class Message:
    """`content` is text, or parts such as {"type": "text", "content": ...} and {"type": "image"}.

    A `masked` message is not trained. `ipython` marks a tool call. With `eot=False`, the message
    does not end its turn.
    """

    def __init__(
        self,
        role: str,
        content: str | list[Part],
        masked: bool = False,
        ipython: bool = False,
        eot: bool = True,
    ) -> None:
        if not isinstance(content, str | list):
            raise InvalidValue(
                f"a message's content cannot be a {type(content).__name__}",
                "Give text, or a list of parts.",
            )
        self.role = role
        self.content = [_text_part(content)] if isinstance(content, str) else content
        self.masked = masked
        self.ipython = ipython
        self.eot = eot
        if ipython and self.contains_media:
            raise InvalidValue("a tool call cannot hold an image", "Leave out ipython=True.")
        if ipython and role != "assistant":
            raise InvalidValue(
                f"a {role} message cannot be a tool call",
                'Only the assistant calls tools. A result has role="ipython".',
            )

    @classmethod
    def from_dict(cls, d: Mapping[str, Any]) -> "Message":
        for key in ("role", "content"):
            if key not in d:
                raise InvalidValue(f'the message has no "{key}"', "Add it.")
        flags = {key: d[key] for key in ("masked", "ipython", "eot") if key in d}
        return cls(d["role"], d["content"], **flags)

    def get_media(self) -> list[Any]:
        return self._contents("image")

    @property
    def contains_media(self) -> bool:
        return "image" in [part["type"] for part in self.content]

    @property
    def text_content(self) -> str:
        return "".join(self._contents("text"))

    def __repr__(self) -> str:
        return f"Message(role={self.role!r}, content={[p.get('content') for p in self.content]})"

    def _contents(self, kind: str) -> list[Any]:
        return [part["content"] for part in self.content if part["type"] == kind]


class PromptTemplate:
    """`template` gives, for some roles, the text before and after a message's content."""

    def __init__(self, template: Mapping[str, Tags]) -> None:
        self.template = template

    def __call__(self, messages: Sequence[Message], inference: bool = False) -> list[Message]:
        return [
            _tagged(message, *self.template.get(message.role, ("", ""))) for message in messages
        ]


class ChatMLTemplate:
    """ChatML's markers, as text. An empty last answer is left open, for the model to write."""

    template: ClassVar[dict[str, Tags]] = {
        role: (f"<|im_start|>{role}\n", "<|im_end|>\n") for role in ("system", "user", "assistant")
    } | {"ipython": ("", "")}

    def __call__(self, messages: Sequence[Message], inference: bool = False) -> list[Message]:
        tagged = []
        for number, message in enumerate(messages, 1):
            if message.role not in self.template:
                cause = f'message {number} has the role "{message.role}"'
                raise InvalidValue(cause, suggest(message.role, self.template))
            before, after = self.template[message.role]
            is_last_answer = number == len(messages) and message.role == "assistant"
            is_open = is_last_answer and not message.text_content
            tagged.append(_tagged(message, before, "" if is_open else after))
        return tagged


def _tagged(message: Message, before: str | None, after: str | None) -> Message:
    opening, closing = ([_text_part(tag)] if tag else [] for tag in (before, after))
    content = [*opening, *message.content, *closing]
    return Message(message.role, content, message.masked, message.ipython, message.eot)


def _text_part(text: str) -> Part:
    return {"type": "text", "content": text}
