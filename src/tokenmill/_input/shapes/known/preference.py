"""A chosen and a rejected answer, with their prompt beside them or repeated inside both."""

from collections.abc import Mapping

from msgspec import structs

from tokenmill._base.chat import Chat, Completion, Continuation, Message, Pair
from tokenmill._base.errors import RowError
from tokenmill._base.texts import shared_length
from tokenmill._input.shapes.feedback import as_context
from tokenmill._input.shapes.known.alpaca import history
from tokenmill._input.shapes.known.completion import has_turns
from tokenmill._input.shapes.messages.chats import CHAT_FIELDS, answer_text, make_chat, question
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
    prompt = _prompt(row)
    chosen, rejected = _side(row, "chosen"), _side(row, "rejected")
    is_text = not any(_are_messages(row.fields.get(f)) for f in ("prompt", "chosen", "rejected"))
    if is_text and not prompt:
        return _whole_texts(row)
    if chosen[:-1] != rejected[:-1]:
        raise RowError(
            "the chosen and rejected sides differ before their last message",
            "Only final answers can be compared: end both sides at the first answer that differs.",
        )
    if any(message.role == "user" for message in chosen[:-1]):
        _check_repeated(prompt, chosen)
        prompt = []
    context = as_context(prompt + chosen[:-1])
    if not context:
        raise RowError(*_NO_PROMPT)
    if context[-1].role == "assistant":
        raise RowError(
            "the prompt already ends in an answer",
            "End it with the message that both sides answer.",
        )
    chat = make_chat([*context, chosen[-1]], row)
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
        return read_messages(fields["prompt"], "the prompt", row.schema)
    if is_empty(fields.get("prompt")) and is_empty(fields.get("input")):
        return []
    return [*history(row), question(row, "prompt")]


def _side(row: Row, field: str) -> list[Message]:
    value, what = row.fields[field], f'"{row.schema.columns[field]}"'
    if is_empty(value) or not _are_messages(value):
        return [Message("assistant", answer_text(row, field))]
    messages = read_messages([value] if isinstance(value, Mapping) else value, what, row.schema)
    if not messages or messages[-1].role != "assistant":
        raise RowError(f"{what} does not end in an answer", "End it with the assistant's message.")
    return messages


def _check_repeated(prompt: list[Message], side: list[Message]) -> None:
    """A side that holds the whole chat may have a prompt beside it, which must say no more."""

    def said(messages: list[Message]) -> set[tuple[str, str]]:
        return {(m.role, "".join(m.content or "").strip()) for m in messages}

    if not said(prompt) <= said(side):
        raise RowError(
            "the two sides hold a prompt of their own, and the row has another beside them",
            "Keep one, or ignore the other's column: --column NAME=",
        )


def _whole_texts(row: Row) -> Pair:
    chosen, rejected = answer_text(row, "chosen"), answer_text(row, "rejected")
    shared = chosen[: shared_length(chosen, rejected)]
    # Each answer starts with a whole word, and with the space that its first token holds.
    end = len(shared.rpartition(" ")[0].rstrip()) or len(shared)
    if not shared[:end].strip():
        raise RowError(*_NO_PROMPT)
    if make_chat([Message("user", shared)], row) != Chat([Message("user", shared)]):
        raise RowError("a system message, tools or images need a prompt apart", _NO_PROMPT[1])
    return Pair(*(Continuation(text[:end], text[end:]) for text in (chosen, rejected)))


PREFERENCE = Shape(
    "preference",
    _convert,
    {"chosen": CHOSEN_COLUMNS, "rejected": REJECTED_COLUMNS},
    {
        "prompt": _PROMPT_COLUMNS,
        "input": ("input",),
        "history": ("history",),
        **{field: names for field, names in CHAT_FIELDS.items() if field not in LABEL_FIELDS},
        "role": (),
        "content": (),
    },
    # Many such files repeat the chosen side as `messages`.
    spare=("messages",),
)
