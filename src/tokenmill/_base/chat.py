"""What a row means, whatever shape it was saved in. Stages after `_schemas` know only these."""

from typing import Any, Literal

from msgspec import Struct

Role = Literal["system", "developer", "user", "assistant", "tool"]

# What a build writes: ordinary samples, chosen and rejected pairs, or good and bad answers.
Kind = Literal["plain", "pairs", "rated"]

MAX_MESSAGES = 20_000


class ToolCall(Struct, gc=False):
    name: str
    arguments: dict[str, Any]
    id: str | None = None


class Message(Struct, gc=False):
    role: Role
    # A tuple holds two or more text parts. None means that the row gave no content.
    content: str | tuple[str, ...] | None
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    train: bool = True
    # Other keys, such as `name` and `tool_call_id`, which reach the template as they are.
    extra: dict[str, Any] | None = None


class ImageMessage(Message, gc=False):
    """Its content is always a tuple of text parts, perhaps of one or none."""

    # How many text parts come before each image, and its path, URL or bytes.
    images: tuple[tuple[int, str | bytes | None], ...] = ()


class Chat(Struct, gc=False):
    messages: list[Message]
    # Each is {"type": "function", "function": {...}}. None, never empty, if there are no tools.
    tools: list[dict[str, Any]] | None = None
    template_args: dict[str, Any] | None = None

    def has_images(self) -> bool:
        return ImageMessage in map(type, self.messages)

    def images(self) -> list[str | bytes | None]:
        with_images = (m for m in self.messages if isinstance(m, ImageMessage))
        return [source for message in with_images for _, source in message.images]


class Completion(Struct, gc=False):
    """A user turn and its answer under a template; one text, its end trained, under none."""

    prompt: str
    completion: str


class Continuation(Completion, gc=False):
    """One text, its end trained, whether or not there is a template."""


class Text(Struct, gc=False):
    text: str


class Pair(Struct, gc=False):
    """The two sides differ only in their final answers, and train nothing else."""

    chosen: Chat | Completion
    rejected: Chat | Completion


class Rated(Struct, gc=False):
    answered: Chat | Completion
    is_good: bool


Record = Chat | Completion | Text | Pair | Rated
