"""Records: the forms that every input row is converted to. Later stages see only these."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct, structs

from tokenmill._base.tokens import Flags, Ids

Role = Literal["system", "developer", "user", "assistant", "tool"]

# A build writes ordinary samples, chosen and rejected pairs, or good and bad answers.
Kind = Literal["plain", "pairs", "rated"]

MAX_MESSAGES = 20_000
# An export gives a partly trained answer a weight of 0, and its `Mask` under this key.
UNTRAINED_PARTS = "untrained_parts"

_IMAGES, _MASK = attrgetter("images"), attrgetter("mask")


class ToolCall(Struct, gc=False):
    name: str
    arguments: dict[str, Any] | str
    id: str | None = None


class Mask(Struct, frozen=True, gc=False):
    """The parts of an answer that are shown but not trained."""

    # Each range is the number of a text part, a start and an end, in order. A string is part 0.
    text: tuple[tuple[int, int, int], ...] = ()
    calls: tuple[int, ...] = ()
    reasoning: bool = False
    # Each malformed call is listed with the reason. Its arguments are the string as written.
    broken_calls: tuple[tuple[int, str], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.text or self.calls or self.reasoning or self.broken_calls)


class Message(Struct, gc=False):
    role: Role
    # The content is a tuple if it has several text parts or any image, and None if it is absent.
    content: str | tuple[str, ...] | None
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    train: bool = True
    # Other keys, such as `name` and `tool_call_id`, reach the template as they are.
    extra: dict[str, Any] | None = None
    # Each image comes with the number of text parts before it. It is a path, a URL or bytes.
    images: tuple[tuple[int, str | bytes | None], ...] = ()
    mask: Mask | None = None
    # Once a chat has been adapted to a template, the message stands for these of the given ones.
    places: tuple[int, ...] = ()
    # An answer that a build does not train has its reason's position in `WHY_UNTRAINED`.
    why_untrained: int = 0

    def texts(self) -> list[str]:
        """Return the content as a new list of text parts, which is empty if there is none."""
        return [self.content] if isinstance(self.content, str) else list(self.content or ())

    def trained_text(self) -> str:
        """Return the content without the ranges that the mask leaves untrained."""
        texts = self.texts()
        for part, start, end in reversed(self.mask.text if self.mask else ()):
            texts[part] = texts[part][:start] + texts[part][end:]
        return "".join(texts)


def joined(first: Message, second: Message, gap: str = "") -> Message:
    """Make one message of two, with `gap` between their texts. Each keeps its own marks."""
    one, other = (_mask_of(m, spread=first.train != second.train) for m in (first, second))
    texts, later, calls = first.texts(), second.texts(), len(first.tool_calls)
    content, ranges, parts = first.content, one.text, len(texts)
    if texts and later:
        texts[-1] += gap * (any(texts) and any(later))
    if first.images or second.images:
        content = (*texts, *later)
    elif later:
        content, starts = "".join(texts + later), [0, *accumulate(map(len, texts + later))]
        both = (*one.text, *((parts + part, start, end) for part, start, end in other.text))
        ranges = tuple((0, starts[part] + start, starts[part] + end) for part, start, end in both)
    mask = Mask(
        ranges,
        one.calls + tuple(calls + n for n in other.calls),
        one.reasoning or other.reasoning,
        one.broken_calls + tuple((calls + n, why) for n, why in other.broken_calls),
    )
    return structs.replace(
        first,
        content=content,
        reasoning="\n".join(filter(None, [first.reasoning, second.reasoning])) or first.reasoning,
        tool_calls=first.tool_calls + second.tool_calls,
        train=first.train or second.train,
        extra=(second.extra or {}) | (first.extra or {}) or None,
        images=first.images + tuple((parts + at, image) for at, image in second.images),
        mask=mask or None,
        places=first.places + second.places,
    )


def _mask_of(message: Message, spread: bool) -> Mask:
    """With `spread`, a message that is not trained gets a mask over all of its parts."""
    mask = message.mask or Mask()
    if message.train or not spread:
        return mask
    ranges = tuple((at, 0, len(text)) for at, text in enumerate(message.texts()) if text)
    calls = tuple(range(len(message.tool_calls)))
    return Mask(ranges, calls, bool(message.reasoning), mask.broken_calls)


class Chat(Struct, gc=False):
    messages: list[Message]
    # Each tool is {"type": "function", "function": {...}}. The list is never empty.
    tools: list[dict[str, Any]] | None = None
    template_args: dict[str, Any] | None = None
    # This is a window or a side of a row that has reasoning, though perhaps in another part.
    is_part_of_reasoned: bool = False

    def has_images(self) -> bool:
        return any(map(_IMAGES, self.messages))

    def has_masks(self) -> bool:
        return any(map(_MASK, self.messages))

    def images(self) -> list[str | bytes | None]:
        return [source for message in self.messages for _, source in message.images]


class Completion(Struct, gc=False):
    """A prompt and its answer, as two strings.

    With a chat template they are a user turn and an assistant turn. With none they are joined
    into one text, of which only the completion is trained.
    """

    prompt: str
    completion: str

    def as_chat(self) -> Chat:
        return Chat([Message("user", self.prompt), Message("assistant", self.completion)])


class Continuation(Completion, gc=False):
    """A completion that is always joined to its prompt, even if there is a chat template."""


class Text(Struct, gc=False):
    """Plain text, of which every token is trained."""

    text: str


class Tokenized(Text, gc=False):
    """A row that is already tokens. Its text is empty until something needs it."""

    ids: Ids
    trained: Flags


class Pair(Struct, gc=False):
    """A preference pair. The sides differ only in their last answer, and only that is trained."""

    chosen: Chat | Completion
    rejected: Chat | Completion
    # A reward model should put the chosen side ahead by this much. It is NaN if it is no number.
    margin: float | None = None


class Rated(Struct, gc=False):
    """A chat or completion whose last answer is labelled good or bad, as for KTO."""

    answered: Chat | Completion
    is_good: bool


Record = Chat | Completion | Text | Pair | Rated


def sides_of(record: Pair | Rated) -> tuple[Chat | Completion, ...]:
    return (record.chosen, record.rejected) if isinstance(record, Pair) else (record.answered,)


def chats_of(record: Record) -> list[Chat]:
    """Return a record as a chat, or each side of a pair as one. Plain text gives none."""
    if isinstance(record, Chat):
        return [record]
    if isinstance(record, Completion):
        return [record.as_chat()]
    if isinstance(record, Text):
        return []
    return [chat for side in sides_of(record) for chat in chats_of(side)]


def with_chats(record: Record, change: Callable[[Chat], Chat]) -> Record:
    """Apply `change` to a chat, or to each side of a pair or rated answer that is a chat."""
    if isinstance(record, Chat):
        return change(record)
    if isinstance(record, Completion | Text):
        return record
    return with_sides(record, [change(s) if isinstance(s, Chat) else s for s in sides_of(record)])


def with_sides(record: Pair | Rated, sides: Sequence[Chat | Completion]) -> Pair | Rated:
    if isinstance(record, Pair):
        return Pair(sides[0], sides[1], record.margin)
    return Rated(sides[0], record.is_good)
