"""Encodes the part of the next turn that sampled ids do not have yet."""

from functools import cached_property
from itertools import groupby
from numbers import Integral

import numpy as np

from tokenmill._api.rollouts.next_turn import NextTurn, NextTurns
from tokenmill._api.rollouts.seam import Seam
from tokenmill._base.chat import Chat
from tokenmill._base.errors import RowError, UsageError
from tokenmill._base.model import Model
from tokenmill._base.texts import any_of
from tokenmill._labelling.labeller import Labeller
from tokenmill._tokenizer.decoder import Decoder

# Only this many ids, at the end, are read. That is room for a closing and a header.
_TAIL = 128
_NO_SPANS = np.empty((0, 3), np.int64)


class Extender:
    def __init__(self, model: Model, labeller: Labeller, decoder: Decoder) -> None:
        self._encoder, self._decoder = labeller.encoder, decoder
        self._turns = NextTurns(labeller)
        self._added = {token.id: token.content for token in model.added_tokens}
        self._special = any_of(token.content for token in model.added_tokens if token.special)

    def added_ids(self, ids: list[int], new: Chat, has_tools: bool | None) -> list[int]:
        """What to append to `ids`. `has_tools` is None if the caller did not say."""
        last_ids = ids[-_TAIL:]
        if not ids or not all(isinstance(id_, Integral) and id_ >= 0 for id_ in last_ids):
            raise UsageError(
                "ids must be one sequence of token ids",
                "Pass a prompt's ids followed by the sampled ones. Start a chat with prompt().",
            )
        for number, message in enumerate(new.messages, 1):
            if message.role == "assistant":
                raise UsageError(
                    f"message {number} is an answer, and extend takes answers only as ids",
                    "Pass just the tool or user messages that follow the sampled answer.",
                )
        tail = self._text_of(last_ids)
        follows_call = new.messages[0].role == "tool" or tail.rstrip().endswith(self._call_ends)
        turn = self._turns.render(new, follows_call, has_tools)
        self._check_ending(turn.seam, tail, new.messages[0].role)
        return self._encode(turn, turn.seam.written(tail), self._added.get(ids[-1]))

    @cached_property
    def _call_ends(self) -> tuple[str, ...]:
        """What shows that ids end in a call, even though no result follows."""
        seams = self._turns.usual_seams
        if not (to_user := seams.get("user")) or not (to_tool := seams.get("tool")):
            return ()
        ends = (to_tool.call_end, "" if to_tool.stop_is_header else to_tool.stop)
        return tuple(end for end in ends if end not in to_user.text)

    def _text_of(self, ids: list[int]) -> str:
        """Ordinary tokens that spell a special token are blanked, since they stop nothing."""
        parts = []
        for is_added, run in groupby(ids, self._added.__contains__):
            text = self._decoder.text_of(run)
            parts.append(text if is_added else self._special.sub("\0", text))
        return "".join(parts)

    def _check_ending(self, seam: Seam, tail: str, role: str) -> None:
        """Refuse ids whose last tokens have already chosen another kind of turn."""
        if seam.header_in(tail):
            return
        for other in self._turns.usual_seams.values():
            ending = other.header_in(tail)
            # Gemma 4 writes results inside the model's turn, so that must still be open.
            is_closed = not other.stop_is_header and tail.rstrip().endswith(other.stop)
            if role == "tool" and seam.stop_is_header and is_closed:
                ending = other.stop
            if ending:
                raise RowError(
                    f"the ids end with {ending!r}, which a {role}'s message cannot follow",
                    "Leave that off the ids, or pass the kind of message that it asks for.",
                )

    def _encode(self, turn: NextTurn, start: int, last_token: str | None) -> list[int]:
        """The ids of the turn's text from `start`, as they are in the middle of a longer text.

        SentencePiece puts a space before a text, and some tokens take the whitespace after them.
        So the text is encoded after something like the end of the ids, which is then taken off.
        """
        for context in filter(None, (last_token, "0", "\n")):
            shift = len(context) - start
            as_text = np.array([(1, a + shift, b + shift) for a, b in turn.control_text], np.int64)
            texts = [context, context + turn.text[start:]]
            tokens, refused = self._encoder.encode(texts, _NO_SPANS, as_text.reshape(-1, 3))
            for error in refused.values():
                raise error
            before, whole = (tokens.sample(at).ids.tolist() for at in (0, 1))
            if whole[: len(before)] == before:
                return list(whole[len(before) :])
        raise RowError(
            "the tokenizer joins the start of the new text to whatever comes before it",
            "Render the whole chat with prompt().",
        )
