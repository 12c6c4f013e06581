"""Labels chats with the Rust core, which applies the reference labeller's rules in one run."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenmill._base import core
from tokenmill._base.chat import Chat
from tokenmill._base.errors import RowError
from tokenmill._base.tokens import Tokens
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.rendered import Note, Refusal, RenderedSample
from tokenmill._labelling.samples import Branches, Outline, Samples
from tokenmill._labelling.templates import ChatTemplate
from tokenmill._labelling.templates.budget import runaway

if TYPE_CHECKING:
    from tokenmill._base import _native


class LeftToReference(Exception):
    """The core cannot label this. `construct` names what it lacks, if that is the reason."""

    def __init__(self, construct: str = "") -> None:
        self.construct = construct


class NativeLabeller:
    """One template in the core. Chats must have been through its `prepare`."""

    def __init__(self, template: ChatTemplate, labelling: Labelling) -> None:
        if core.native is None:
            raise LeftToReference
        self._jinja = template.jinja
        try:
            compiled = core.native.Template(template.jinja.parse())
            self._core: _native.Labeller = core.native.Labeller(compiled, template, labelling)
        except core.native.Unsupported as lack:
            raise LeftToReference(str(lack)) from None

    def label(
        self,
        chats: Mapping[int, Chat],
        encoder: "_native.Encoder",
        limit: int | None,
        as_branches: bool,
    ) -> tuple[Samples, dict[int, LeftToReference | None]]:
        """Return the samples, cut at `limit`, and what the core lacks for each row that it left.

        That is None where the core can render the row, and only its encoder declined.
        """
        rows = list(chats)
        arrays, answers, notes, failures = self._core.label(
            list(chats.values()), encoder, limit, as_branches
        )
        ids, trained, marks, *numbers = arrays
        offsets, chat_of_sample, lengths, runs, counts, shared = (
            np.frombuffer(a, np.int64) for a in numbers
        )
        errors = {rows[at]: self._error(*failure) for at, failure in failures}
        tokens = Tokens(
            np.frombuffer(ids, np.uint32),
            np.frombuffer(trained, np.bool_),
            offsets,
            np.frombuffer(marks, np.uint8),
        )
        samples = Samples(
            Branches.of_tails(tokens, shared) if shared.any() else tokens,
            np.array(rows, np.int64)[chat_of_sample],
            answers,
            {row: error for row, error in errors.items() if isinstance(error, RowError)},
            [(rows[at], Note._make(note)) for at, note in notes],
            Outline(lengths, runs.reshape(-1, 2), counts),
        )
        left = {row: error for row, error in errors.items() if not isinstance(error, RowError)}
        return samples, {row: lack if lack.construct else None for row, lack in left.items()}

    def render(
        self, chat: Chat, answers: Sequence[int] | None = None
    ) -> tuple[list[RenderedSample], list[Note]]:
        """With `answers`, return only the samples that train one of those messages."""
        samples, notes = self._unless_failed(*self._core.render(chat, answers))
        return list(map(RenderedSample._make, samples)), list(map(Note._make, notes))

    def prompt(self, chat: Chat, encoder: "_native.Encoder") -> list[int]:
        ids: list[int] = self._unless_failed(*self._core.prompt(chat, encoder))
        return ids

    def cancel(self) -> None:
        self._core.cancel()

    def _unless_failed(self, result: Any, failure: tuple[str, int, str] | None) -> Any:
        if failure:
            raise self._error(*failure)
        return result

    def _error(self, kind: str, message: int, text: str) -> RowError | LeftToReference:
        if kind == "runaway":
            raise runaway(text)
        if kind == "raised":
            return self._jinja.refusal(text)
        return LeftToReference(text) if kind == "left" else Refusal(kind, message)
