"""Records: the forms that every input row is converted to. Later stages see only these."""

from typing import Any, Literal

from msgspec import Struct

Role = Literal["system", "developer", "user", "assistant", "tool"]

# What a build writes: ordinary samples, chosen and rejected pairs, or good and bad answers.
Kind = Literal["plain", "pairs", "rated"]

MAX_MESSAGES = 20_000


class ToolCall(Struct, gc=False):
    name: str
    arguments: dict[str, Any] | str
    id: str | None = None


class Message(Struct, gc=False):
    role: Role
    # Text, or a tuple of two or more text parts. None if the row gave no content.
    content: str | tuple[str, ...] | None
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    train: bool = True
    # Other keys, such as `name` and `tool_call_id`, which reach the template as they are.
    extra: dict[str, Any] | None = None

    def texts(self) -> list[str]:
        """The content as a new list of text parts, which is empty if there is no content."""
        return [self.content] if isinstance(self.content, str) else list(self.content or ())


class ImageMessage(Message, gc=False):
    """A message with images. Its content is always a tuple, even of one text part or none."""

    # For each image: how many text parts come before it, and its path, URL or bytes.
    images: tuple[tuple[int, str | bytes | None], ...] = ()


class MaskedMessage(Message, gc=False):
    """An answer of which only parts are trained, or that has a malformed call.

    It is a subclass so that other rows keep their hashes, on which validation splits depend.
    """

    # The text part, start and end of each untrained range, in order. A string is part 0.
    untrained_text: tuple[tuple[int, int, int], ...] = ()
    untrained_calls: tuple[int, ...] = ()
    untrained_reasoning: bool = False
    # Each malformed call, and why it cannot be trained. Its arguments are the string as written.
    broken_calls: tuple[tuple[int, str], ...] = ()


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
    """A prompt and its answer, as two strings.

    With a chat template they are a user turn and an assistant turn. With none they are joined
    into one text, of which only the completion is trained.
    """

    prompt: str
    completion: str


class Continuation(Completion, gc=False):
    """A completion that is always joined to its prompt, even if there is a chat template."""


class Text(Struct, gc=False):
    """Plain text, of which every token is trained."""

    text: str


class Pair(Struct, gc=False):
    """A preference pair. The sides differ only in their last answer, and only that is trained."""

    chosen: Chat | Completion
    rejected: Chat | Completion


class Rated(Struct, gc=False):
    """A chat or completion whose last answer is labelled good or bad, as for KTO."""

    answered: Chat | Completion
    is_good: bool


Record = Chat | Completion | Text | Pair | Rated


def sides_of(record: Pair | Rated) -> tuple[Chat | Completion, ...]:
    return (record.chosen, record.rejected) if isinstance(record, Pair) else (record.answered,)
