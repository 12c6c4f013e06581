"""TeleChat's token layout: user id, question, bot id, answer, end id, for each turn of a row."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tokenmill._base.chat import Chat
from tokenmill._base.errors import RowError
from tokenmill._base.texts import any_of
from tokenmill._base.tokens import Tokens, offsets_of
from tokenmill._input import Rows
from tokenmill._input.shapes.columns import listed
from tokenmill._input.shapes.known.telechat import TELECHAT
from tokenmill._input.shapes.shape import FileShape, Row
from tokenmill._input.shapes.values import as_text, kind_of
from tokenmill.compat._support.blocks import BareEncoder
from tokenmill.compat._telechat.tokenizer import LeadingSpaces

USER, BOT, END = "<_user>", "<_bot>", "<_end>"
_SCHEMA = FileShape("telechat", {"input": "input", "output": "output"}, frozenset(), {}, "", "")


@dataclass(frozen=True)
class TurnLayout:
    # Those of the user, the bot and the end.
    tokens: tuple[str, str, str]
    ids: tuple[int, int, int]
    # A sample of this many tokens, or more, is left out.
    limit: int
    spaces: LeadingSpaces | None

    def encode(self, encoder: BareEncoder, rows: Rows) -> tuple[Tokens, int]:
        """The samples that are short enough, and how many there were in all."""
        texts: list[str] = []
        firsts = []
        for line, value in zip(rows.lines, rows.values, strict=True):
            firsts.append(len(texts))
            try:
                texts += self._texts(value)
            except RowError as error:
                rows.invalid.append((line, error.detail))
        if rows.invalid or not texts:
            return Tokens.join([]), 0
        ids, offsets = encoder.ids(list(map(self.spaces, texts)) if self.spaces else texts)
        places = np.column_stack([offsets[:-1:2], offsets[1::2], offsets[2::2]]).ravel()
        ids = np.insert(ids, places, np.tile(np.array(self.ids, np.uint32), len(texts) // 2))
        bounds = np.array([*firsts, len(texts)])
        lengths = np.diff(offsets[bounds] + 3 * bounds // 2)
        samples = Tokens(ids, np.ones(len(ids), np.bool_), offsets_of(lengths))
        return samples.take(np.flatnonzero(lengths < self.limit)), len(samples)

    def _texts(self, row: object) -> list[str]:
        """Questions and answers in turn."""
        if not isinstance(row, dict):
            raise RowError(f"the row is {kind_of(row)}", 'Write {"input": ..., "output": ...}.')
        if "input" not in row or "output" not in row:
            raise RowError(
                f'the row has no "{"output" if "input" in row else "input"}"; '
                f"its columns are {listed(tuple(row))}",
                'Every row needs "input" and "output".',
            )
        asked, answered = as_text(row["input"], '"input"'), as_text(row["output"], '"output"')
        # Most rows are one turn, which needs no splitting.
        turn = [asked.removeprefix(USER), answered.removeprefix(BOT)]
        return self._split(asked, answered) if any(map(self._any_marker.search, turn)) else turn

    def _split(self, asked: str, answered: str) -> list[str]:
        user, bot, end = self._markers
        for given, usual in ((user, USER), (bot, BOT)):
            if given != usual:
                asked, answered = asked.replace(given, usual), answered.replace(given, usual)
        # The stage refuses an empty answer, which this tool keeps. It drops the marker again.
        fields = {"input": asked, "output": BOT + answered.removeprefix(BOT)}
        chat = TELECHAT.convert(Row(fields, _SCHEMA))
        assert isinstance(chat, Chat)
        if chat.messages[0].role == "system":
            raise RowError(
                "this format has no place for <_system>",
                "Move its text into the question, or use tokenmill build.",
            )
        texts = [str(message.content).removesuffix(end) for message in chat.messages]
        if end in "\n".join(texts):
            raise RowError(f"{end} stands in the middle of a turn", "Take it out.")
        return texts

    @cached_property
    def _markers(self) -> list[str]:
        """An ordinary word may serve as a role's token, but in the data it is still a word."""
        pairs = zip(self.tokens, (USER, BOT, END), strict=True)
        return [t if len(t) > 2 and t.startswith(("<", "[")) else usual for t, usual in pairs]

    @cached_property
    def _any_marker(self) -> re.Pattern[str]:
        return any_of([USER, BOT, END, "<_system>", *self._markers])
