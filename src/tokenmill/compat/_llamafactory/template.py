"""A template with LLaMA-Factory's interface: it encodes each turn as prompt and answer ids."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokenmill._base.errors import RowError, TokenmillError, UsageError, suggest
from tokenmill._input.shapes.values import as_list, as_text
from tokenmill.compat._llamafactory.formats import FORMATS, Format
from tokenmill.compat._support.loaded_tokenizer import bare_encoder, check_tokenizer

Messages = Sequence[Mapping[str, Any]]
Pairs = list[tuple[list[int], list[int]]]
# For each message: special-token ids, and texts that are each encoded on their own.
Pieces = list[list[int | str]]

NO_LIMIT = 1_000_000
_ROLES = ("user", "assistant", "observation", "function")


def describe_tools(tools: str) -> str:
    """The text that follows the system message. The wording is ours, not the original's."""
    listed = as_list(tools, '"tools"')
    if not listed:
        return ""
    lines = "".join(f"{json.dumps(tool, ensure_ascii=False, default=float)}\n" for tool in listed)
    return (
        f"These tools are available:\n{lines}"
        'To call one, answer with "Action: " and its name, and on the next line '
        '"Action Input: " and its arguments as a JSON object.\n'
    )


@dataclass(slots=True)
class Template:
    name: str
    _format: Format
    bos_token_id: int | None
    eos_token_id: int
    # Whether answers go without their EOS, which the caller then adds.
    efficient_eos: bool
    default_system: str | None
    format_tools: Callable[[str], str] = describe_tools
    image_token: str = "<image>"

    def encode_multiturn(
        self,
        tokenizer: Any,
        messages: Messages,
        system: str | None = None,
        tools: str | None = None,
        cutoff_len: int = NO_LIMIT,
        reserved_label_len: int = 1,
    ) -> Pairs:
        chat = self._pieces(messages, system, tools)
        return encode_pieces([chat], tokenizer, cutoff_len, reserved_label_len)[0]

    def _pieces(self, messages: Messages, system: str | None, tools: str | None) -> Pieces:
        form = self._format
        bos = [] if self.bos_token_id is None else [self.bos_token_id]
        opening = self._opening(system, tools)
        if len(messages) % 2:
            raise RowError("the last question has no answer", "Add one, or remove the question.")
        made: Pieces = []
        for number, message in enumerate(messages):
            role, content = _role_and_content(message, number + 1)
            pieces: list[int | str] = []
            if number == 0 and form.is_llama2:
                content = opening + content if role == "user" else content
            elif number == 0:
                pieces += [*bos, opening] if form.starts_with_bos else [opening]
            elif number % 2 == 0:
                pieces.append(form.between_turns)
            if role in ("user", "observation"):
                frame = (role == "observation" and form.result) or form.question
                pieces += (
                    [*bos, frame.format(content)] if form.is_llama2 else [frame.format(content)]
                )
            else:
                pieces.append(_call(content, number + 1) if role == "function" else content)
                pieces += [] if self.efficient_eos else [self.eos_token_id]
            made.append([piece for piece in pieces if piece != ""])
        return made

    def _opening(self, system: str | None, tools: str | None) -> str:
        text = as_text(system, '"system"') if system else self.default_system
        if text is None:
            raise RowError(
                f"it has no system message, and LLaMA-Factory's default for {self.name} is not "
                "part of tokenmill",
                f'Pass that text, or "" for none: get_template("{self.name}", tokenizer, '
                "default_system=...)",
            )
        if not text and not tools:
            return ""
        return self._format.system.format(text + (self.format_tools(tools) if tools else ""))


def get_template(
    name: str,
    tokenizer: Any,
    *,
    default_system: str | None = None,
    format_tools: Callable[[str], str] = describe_tools,
) -> Template:
    """The template of this name. Unlike LLaMA-Factory, this does not change the tokenizer.

    `format_tools` turns a row's `tools` into the text that follows the system message.
    """
    check_tokenizer(tokenizer)
    if name not in FORMATS:
        raise UsageError(f'there is no template "{name}"', suggest(name, FORMATS))
    form, eos_id = FORMATS[name], tokenizer.eos_token_id
    if form.stop_token:
        eos_id = tokenizer.convert_tokens_to_ids(form.stop_token)
        if eos_id is None or eos_id == tokenizer.unk_token_id:
            raise TokenmillError(
                f"the {name} template ends an answer with {form.stop_token}, which this tokenizer "
                "does not have",
                "Choose the model's own template, or add the token and resize the embeddings: "
                f'tokenizer.add_special_tokens({{"eos_token": "{form.stop_token}"}})',
            )
    if eos_id is None:
        raise TokenmillError("the tokenizer has no EOS token", "Set tokenizer.eos_token.")
    system = form.default_system if default_system is None else default_system
    bos_id = tokenizer.bos_token_id
    return Template(name, form, bos_id, eos_id, form.efficient_eos, system, format_tools)


def encode_pieces(
    chats: Sequence[Pieces], tokenizer: Any, cutoff_len: int, reserved_label_len: int
) -> list[Pairs]:
    """All the chats' texts go to the encoder at once, and each distinct text only once."""
    pieces = (piece for chat in chats for message in chat for piece in message)
    texts = list(dict.fromkeys(piece for piece in pieces if isinstance(piece, str)))
    encoded = dict(zip(texts, bare_encoder(tokenizer).lists(texts), strict=True))

    def joined(message: list[int | str]) -> list[int]:
        ids: list[int] = []
        for piece in message:
            ids += encoded[piece] if isinstance(piece, str) else (piece,)
        return ids

    return [_cut_to_fit(list(map(joined, chat)), cutoff_len, reserved_label_len) for chat in chats]


def _cut_to_fit(messages: list[list[int]], room: int, reserved: int) -> Pairs:
    """Pairs up prompts and answers, up to `room` tokens in all.

    In a turn that does not fit, both are cut in proportion to their lengths, but the answer keeps
    at least `reserved` tokens.
    """
    pairs = []
    for prompt, answer in zip(messages[::2], messages[1::2], strict=True):
        if room <= 0:
            break
        answer_share = len(answer) / max(len(prompt) + len(answer), 1)
        del answer[max(int(room * answer_share), reserved) :]
        del prompt[room - len(answer) :]
        pairs.append((prompt, answer))
        room -= len(prompt) + len(answer)
    return pairs


def _role_and_content(message: Mapping[str, Any], number: int) -> tuple[str, str]:
    role = message.get("role")
    if role not in _ROLES:
        raise RowError(f'message {number} has the role "{role}"', suggest(str(role), _ROLES))
    return role, as_text(message.get("content"), f"the content of message {number}")


def _call(content: str, number: int) -> str:
    try:
        call = json.loads(content)
        arguments = json.dumps(call["arguments"], ensure_ascii=False)
        return f"Action: {call['name']}\nAction Input: {arguments}"
    except (ValueError, KeyError, TypeError, RecursionError):
        raise RowError(
            f"message {number} is not a function call",
            'Write it as JSON: {"name": ..., "arguments": {...}}.',
        ) from None
