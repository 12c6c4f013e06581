"""torchtune's `Llama3Tokenizer`: the same tokens, masks and decoded text, without torch."""

import os
import re
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenmill._base.errors import TokenmillError
from tokenmill._tokenizer.loading.files import read_bytes
from tokenmill._tokenizer.loading.vocabularies.from_tiktoken import is_tiktoken
from tokenmill.compat._torchtune.messages import (
    ChatMLTemplate,
    InvalidValue,
    Message,
    PromptTemplate,
)
from tokenmill.compat._torchtune.ranks import Ranks, read_ranks

__all__ = [
    "LLAMA3_SPECIAL_TOKENS",
    "ChatMLTemplate",
    "Llama3Tokenizer",
    "Message",
    "PromptTemplate",
]


def _special_tokens() -> dict[str, int]:
    reserved = [f"reserved_special_token_{number}" for number in range(245)]
    names = ["begin_of_text", "end_of_text", *reserved[:2], "finetune_right_pad_id", "step_id"]
    names += ["start_header_id", "end_header_id", "eom_id", "eot_id", "python_tag"]
    names += ["image", "video", *reserved[2:]]
    # The vision models embed the image token just past the text vocabulary.
    return {f"<|{name}|>": id_ for id_, name in enumerate(names, 128_000)} | {"<|image|>": 128_256}


LLAMA3_SPECIAL_TOKENS = _special_tokens()

_HEADER = re.compile(r"<\|start_header_id\|>.*?<\|end_header_id\|>\n\n")
_MARKER = re.compile(r"<\|.*?\|>")
_GIVE_RANKS = "Give Llama 3's original/tokenizer.model."


class Llama3Tokenizer:
    """Text that spells a special token stays text. In a mask, True means *not* trained."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        special_tokens: Mapping[str, int] | None = None,
        max_seq_len: int | None = None,
        prompt_template: Callable[[Any], Sequence[Any]] | None = None,
    ) -> None:
        self.special_tokens = LLAMA3_SPECIAL_TOKENS if special_tokens is None else special_tokens
        self.max_seq_len = max_seq_len
        self.prompt_template = prompt_template
        if max_seq_len is not None and max_seq_len < 0:
            raise InvalidValue(f"max_seq_len cannot be {max_seq_len}", "Give a length, or None.")

        self.bos_id, self.eos_id = self._id("begin_of_text"), self._id("end_of_text")
        self.start_header_id = self._id("start_header_id")
        self.end_header_id = self._id("end_header_id")
        self.eom_id, self.eot_id = self._id("eom_id"), self._id("eot_id")
        self.python_tag, self.image_id = self._id("python_tag"), self._id("image")
        self.pad_id, self.step_id = self._id("finetune_right_pad_id"), self._id("step_id")
        self.stop_tokens = [self.eos_id, self.eot_id, self.eom_id]

        if not Path(path).is_file():
            raise TokenmillError(f"{path}: no such file", _GIVE_RANKS)
        self._file = read_bytes(Path(path))
        if not is_tiktoken(self._file):
            raise InvalidValue(f"{path} is not a tiktoken file", _GIVE_RANKS)
        try:
            ordinary = self._ranks.tokens
        except ValueError as error:
            raise InvalidValue(f"{path}: {error}", "Download the file again.") from None
        self.base_vocab_size = len(ordinary)
        self.vocab_size = max(max(ordinary), *self.special_tokens.values()) + 1

    def encode(self, text: str, add_bos: bool = True, add_eos: bool = True) -> list[int]:
        """An empty text has no tokens, not even BOS or EOS."""
        if not text:
            return []
        return [self.bos_id] * add_bos + self._ranks.encode([text])[0] + [self.eos_id] * add_eos

    def decode(
        self,
        token_ids: Sequence[int],
        truncate_at_eos: bool = True,
        skip_special_tokens: bool = True,
    ) -> str:
        """`skip_special_tokens` also removes role headers, and text that looks like `<|...|>`."""
        ids = token_ids.tolist() if hasattr(token_ids, "tolist") else token_ids
        # As in torchtune, nothing is cut if the first id is the EOS.
        if truncate_at_eos and self.eos_id in ids and ids[0] != self.eos_id:
            ids = ids[: ids.index(self.eos_id)]
        try:
            text = b"".join(map(self._spellings.__getitem__, ids)).decode(errors="replace")
        except KeyError as error:
            raise InvalidValue(
                f"{error.args[0]} is not a token of this vocabulary",
                "If these are labels, take out -100 first.",
            ) from None
        return _MARKER.sub("", _HEADER.sub("", text)) if skip_special_tokens else text

    def tokenize_message(
        self, message: Message, *, add_start_tokens: bool = True, add_end_tokens: bool = True
    ) -> list[int]:
        [ids] = self._tokenize([message], add_start_tokens, add_end_tokens)
        return ids

    def tokenize_messages(
        self, messages: Sequence[Message], *, add_end_tokens: bool = True
    ) -> tuple[list[int], list[bool]]:
        """Without `add_end_tokens`, the last message is left open and no EOS follows."""
        if self.prompt_template is not None:
            messages = self.prompt_template(messages)
        tokens, mask = [self.bos_id], [True]
        for message, ids in zip(
            messages, self._tokenize(messages, True, add_end_tokens), strict=True
        ):
            tokens += ids
            mask += [message.masked] * len(ids)
        if self.max_seq_len:
            kept = self.max_seq_len - add_end_tokens
            del tokens[kept:], mask[kept:]
        return tokens + [self.eos_id] * add_end_tokens, mask + [True] * add_end_tokens

    def __call__(
        self, sample: MutableMapping[str, Any], inference: bool = False
    ) -> MutableMapping[str, Any]:
        """Replaces the sample's `messages` with `tokens` and `mask`, in place."""
        if "messages" not in sample:
            raise InvalidValue('the sample has no "messages"', "Was it tokenized already?")
        made = self.tokenize_messages(sample["messages"], add_end_tokens=not inference)
        del sample["messages"]
        sample["tokens"], sample["mask"] = made
        return sample

    def __getstate__(self) -> dict[str, Any]:
        # Leave out the loaded encoder. A data loader's workers each load their own.
        return {key: vars(self)[key] for key in vars(self) if key not in ("_ranks", "_spellings")}

    @cached_property
    def _ranks(self) -> Ranks:
        return read_ranks(self._file)

    @cached_property
    def _spellings(self) -> dict[int, bytes]:
        special = {id_: token.encode() for token, id_ in self.special_tokens.items()}
        return special | self._ranks.tokens

    def _id(self, name: str) -> int:
        if f"<|{name}|>" not in self.special_tokens:
            raise InvalidValue(
                f"<|{name}|> missing from special_tokens", "Start from LLAMA3_SPECIAL_TOKENS."
            )
        return self.special_tokens[f"<|{name}|>"]

    def _tokenize(
        self, messages: Sequence[Message], with_headers: bool, closes_last: bool
    ) -> list[list[int]]:
        """Each message's ids. Without `closes_last`, the last message gets no end token."""
        chat = [self._pieces(message, with_headers) for message in messages]
        texts = [piece for pieces in chat for piece in pieces if isinstance(piece, str)]
        encoded = iter(self._ranks.encode(texts))
        if chat and not closes_last:
            chat[-1].pop()
        made = []
        for pieces in chat:
            ids: list[int] = []
            for piece in pieces:
                ids += next(encoded) if isinstance(piece, str) else (piece,)
            made.append(ids)
        return made

    def _pieces(self, message: Message, with_headers: bool) -> list[int | str]:
        """A message as special-token ids and texts. torchtune encodes each text on its own."""
        if not hasattr(message, "role"):
            raise InvalidValue(
                f"a message cannot be a {type(message).__name__}", "Use Message.from_dict."
            )
        header: list[int | str] = [self.start_header_id, message.role.strip(), self.end_header_id]
        pieces = [*header, "\n\n"] if with_headers else []
        pieces += [self.python_tag] * bool(message.ipython)
        for part in message.content:
            if part["type"] not in ("text", "image"):
                raise InvalidValue(
                    f'a message has a part of type "{part["type"]}"', "Known: text, image."
                )
            pieces.append(part["content"].strip() if part["type"] == "text" else self.image_id)
        return [*pieces, self.eot_id if message.eot else self.eom_id]
