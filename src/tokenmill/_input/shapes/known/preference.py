"""A chosen and a rejected answer, with their prompt beside them or repeated inside both."""

import math
from collections.abc import Mapping

from msgspec import structs

from tokenmill._base.chat import Chat, Completion, Continuation, Message, Pair
from tokenmill._base.errors import RowError
from tokenmill._base.texts import shared_length
from tokenmill._input.shapes.feedback import as_context, shared_turns
from tokenmill._input.shapes.known.alpaca import history
from tokenmill._input.shapes.known.completion import has_turns
from tokenmill._input.shapes.known.transcript import warn_if_transcript
from tokenmill._input.shapes.messages.chats import (
    CHAT_FIELDS,
    answer_text,
    make_chat,
    optional_text,
    question,
)
from tokenmill._input.shapes.messages.turns import read_messages
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.unsupported import CHOSEN_COLUMNS, LABEL_FIELDS, REJECTED_COLUMNS
from tokenmill._input.shapes.values import is_empty

_PROMPT_COLUMNS = (
    *("prompt", "conversations", "conversation", "messages"),
    *("instruction", "question", "query"),
)
_NO_PROMPT = ("the two answers have no prompt", "Name its column: --column prompt=NAME")


def _convert(row: Row) -> Pair:
    return _with_margin(_pair(row, _prompt(row), _side(row, "chosen"), _side(row, "rejected")), row)


def _convert_swift(row: Row) -> Pair:
    """ms-swift keeps the chosen answer where a plain row would, and the rejected one beside it."""
    chosen, rejected = _side(row, "chosen"), _side(row, "rejected")
    if all(message.role != "user" for message in rejected):
        # It replaces all that follows the last user turn.
        asked = max((n for n, message in enumerate(chosen, 1) if message.role == "user"), default=0)
        rejected = chosen[:asked] + rejected
    return _with_margin(_pair(row, _prompt(row), chosen, rejected), row)


def _with_margin(pair: Pair, row: Row) -> Pair:
    if not is_empty(given := row.fields.get("margin")):
        try:
            pair.margin = float(given)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            pair.margin = math.nan
    return pair


def _pair(row: Row, prompt: list[Message], chosen: list[Message], rejected: list[Message]) -> Pair:
    is_text = not any(_are_messages(row.fields.get(f)) for f in ("prompt", "chosen", "rejected"))
    if is_text and not prompt:
        return _whole_texts(row)
    shared = shared_turns(chosen, rejected, row)
    if any(message.role == "user" for message in chosen[:shared]):
        _check_repeated(prompt, chosen)
        prompt = []
    context = as_context(prompt + chosen[:shared])
    if not context:
        raise RowError(*_NO_PROMPT)
    if context[-1].role == "assistant":
        raise RowError(
            "the prompt already ends in an answer",
            "End it with the message that both sides answer.",
        )
    chat = make_chat([*context, *chosen[shared:]], row)
    # Strings and nothing else can be trained without a chat template.
    match chat, rejected[-1]:
        case Chat([Message("user", str(asked)), Message(_, str(a))], None, None), Message(
            _, str(b)
        ):
            if is_text:
                return Pair(Completion(asked, a), Completion(asked, b))
    return Pair(chat, structs.replace(chat, messages=[*chat.messages[:-1], rejected[-1]]))


def _are_messages(value: object) -> bool:
    return isinstance(value, Mapping) or has_turns(value)


def _prompt(row: Row) -> list[Message]:
    fields = row.fields
    # OpenAI keeps the messages and the tools together, under `input`.
    if "prompt" not in fields and isinstance(request := fields.get("input"), Mapping):
        del fields["input"]
        fields["prompt"] = request.get("messages") or []
        fields.setdefault("tools", request.get("tools"))
    if has_turns(fields.get("prompt")):
        return read_messages(fields["prompt"], "the prompt", row)
    if is_empty(fields.get("prompt")) and is_empty(fields.get("input")):
        return []
    warn_if_transcript(optional_text(fields, "prompt"), row)
    return [*history(row), question(row, "prompt")]


def _side(row: Row, field: str) -> list[Message]:
    value, what = row.fields[field], f'"{row.file_shape.columns[field]}"'
    if is_empty(value) or not _are_messages(value):
        return [Message("assistant", answer_text(row, field))]
    messages = read_messages([value] if isinstance(value, Mapping) else value, what, row)
    if not messages or messages[-1].role != "assistant":
        raise RowError(f"{what} does not end in an answer", "End it with the assistant's message.")
    return messages


def _check_repeated(prompt: list[Message], side: list[Message]) -> None:
    """If the sides are whole chats, a prompt column may only repeat what is in them."""

    def said(messages: list[Message]) -> set[tuple[str, str]]:
        return {(m.role, "".join(m.content or "").strip()) for m in messages}

    def shown(messages: list[Message]) -> set[str | bytes]:
        return set(filter(None, Chat(messages).images()))

    if not (said(prompt) <= said(side) and shown(prompt) <= shown(side)):
        raise RowError(
            "the two sides hold a prompt of their own, and the row has another beside them",
            "Keep one, or ignore the other's column: --column NAME=",
        )


def _whole_texts(row: Row) -> Pair:
    """Two texts with no prompt column. The prompt is the words that both start with."""
    chosen, rejected = answer_text(row, "chosen"), answer_text(row, "rejected")
    warn_if_transcript(chosen, row)
    shared = chosen[: shared_length(chosen, rejected)]
    # End the prompt before a space, which tokenizers join to the word after it.
    end = len(shared.rpartition(" ")[0].rstrip()) or len(shared)
    if not shared[:end].strip():
        raise RowError(*_NO_PROMPT)
    if make_chat([Message("user", shared)], row) != Chat([Message("user", shared)]):
        raise RowError(
            "two whole texts cannot have a system message, tools or images", _NO_PROMPT[1]
        )
    return Pair(
        Continuation(chosen[:end], chosen[end:]), Continuation(chosen[:end], rejected[end:])
    )


PREFERENCE = Shape(
    "preference",
    _convert,
    {"chosen": CHOSEN_COLUMNS, "rejected": REJECTED_COLUMNS},
    {
        "prompt": _PROMPT_COLUMNS,
        "input": ("input",),
        "history": ("history",),
        "margin": ("margin",),
        **{field: names for field, names in CHAT_FIELDS.items() if field not in LABEL_FIELDS},
        "role": (),
        "content": (),
    },
    # Many such files repeat the chosen side as `messages`.
    spare=("messages",),
)
SWIFT_PREFERENCE = Shape(
    "swift_preference",
    _convert_swift,
    {
        "chosen": ("messages", "conversations", "response", "output", "completion", "answer"),
        "rejected": ("rejected_response", "rejected_messages"),
    },
    PREFERENCE.optional,
)
