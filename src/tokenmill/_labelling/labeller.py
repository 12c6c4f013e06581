"""Records to labelled samples, under one model and one source's settings."""

import re
from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from functools import cached_property, partial

import numpy as np
from msgspec import structs

from tokenmill._base.chat import (
    Chat,
    Completion,
    MaskedMessage,
    Message,
    Pair,
    Rated,
    Record,
    Text,
    sides_of,
)
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._base.model import Model
from tokenmill._base.texts import any_of
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.masks import check_edges, with_masks
from tokenmill._labelling.native import LeftToReference, NativeLabeller
from tokenmill._labelling.plain_text import label_plain
from tokenmill._labelling.preferences import label_preferences
from tokenmill._labelling.reference import label_chat, render_prompt
from tokenmill._labelling.rendered import Note, Rendered, left_to_reference
from tokenmill._labelling.samples import Samples
from tokenmill._labelling.templates import ChatTemplate, built_in_names, check_markers
from tokenmill._labelling.templates.control_text import guarded_tokens
from tokenmill._tokenizer.encoding import Encoder

# The variables that tokenmill itself gives to a template.
_OWN_VARIABLES = frozenset(("messages", "tools", "add_generation_prompt", "strftime_now"))
# Rendered text is encoded in batches of about this many characters, to bound memory.
_BATCH_CHARACTERS = 4 << 20


class Labeller:
    """`sources` are the templates' texts by name, as `choose_templates` gives them."""

    def __init__(
        self, model: Model, encoder: Encoder, sources: Mapping[str, str], labelling: Labelling
    ) -> None:
        self.encoder, self.labelling, self._model = encoder, labelling, model
        self._guarded = guarded_tokens(model, sources, labelling)
        self.templates = {
            name: ChatTemplate(source, model, labelling, self._guarded)
            for name, source in sources.items()
            if name in ("default", "tool_use", "processor")
        }
        default = self.templates.get("default")
        self.concerns: list[Concern] = (
            check_markers(default, model, labelling.template) if default else []
        )
        self.native: dict[ChatTemplate, NativeLabeller] = {}
        for template in self.templates.values():
            try:
                self.native[template] = NativeLabeller(template, labelling)
            except LeftToReference as lack:
                if lack.construct:
                    self.concerns.append(left_to_reference(lack.construct, "template"))

    @property
    def stop_tokens(self) -> list[str]:
        found = [stop for template in self.templates.values() for stop in template.grammar.stops]
        return list(dict.fromkeys(found or self._model.stop_tokens))

    @cached_property
    def variables(self) -> frozenset[str]:
        """The template variables that a row may set."""
        read = {name for t in self.templates.values() for name in t.jinja.names_read()}
        return frozenset(n for n in read - _OWN_VARIABLES if not n.endswith("_token"))

    @cached_property
    def words(self) -> frozenset[str]:
        """Every word of the templates. A message's key that is not among them is never read."""
        sources = (template.jinja.source for template in self.templates.values())
        return frozenset(re.findall(r"\w+", " ".join(sources)))

    def spells_special_token(self, text: str) -> bool:
        return bool(any_of(self._guarded).search(text))

    def label(
        self, records: Mapping[int, Record], reference: bool = False, limit: int | None = None
    ) -> Samples:
        """`reference` uses neither the core's labeller nor its encoder.

        With a `limit`, longer samples may come back cut to it. Their outline is still whole.
        """
        chats: dict[ChatTemplate, dict[int, Chat]] = defaultdict(dict)
        plain: dict[int, Text | Completion] = {}
        judged: dict[int, Pair | Rated] = {}
        refused: dict[int, RowError] = {}
        for row, record in records.items():
            if type(record) is Completion and self.templates:
                turns = [Message("user", record.prompt), Message("assistant", record.completion)]
                record = Chat(turns)
            try:
                if type(record) is Chat:
                    template, chat = self.prepare(record)
                    chats[template][row] = chat
                elif isinstance(record, Pair | Rated):
                    self.check_trained_whole(record)
                    judged[row] = record
                else:
                    plain[row] = record  # type: ignore[assignment]
            except RowError as error:
                refused[row] = error
        parts = [self._label_chats(t, own, reference, limit) for t, own in chats.items()]
        parts.append(Samples.none(refused))
        if judged:
            parts.append(label_preferences(judged, partial(self.label, reference=reference)))
        if plain:
            encode = partial(self.encode, reference=reference)
            parts.append(
                label_plain(plain, self._model, self.labelling, any_of(self._guarded), encode)
            )
        return Samples.merge(parts)

    def render(self, chat: Chat, reference: bool = False) -> Rendered:
        return self._render(*self.prepare(chat), reference)

    def prompt(self, chat: Chat) -> list[int]:
        """The ids that the model is given at inference."""
        template, chat = self.prepare(chat, trains=False)
        if (native := self.native.get(template)) and (encoder := self.encoder.native()):
            try:
                return native.prompt(chat, encoder)
            except LeftToReference:
                pass
        samples = self.encode({0: ([render_prompt(template, chat)], [])})
        for error in samples.refused.values():
            raise error
        ids: list[int] = samples.tokens.ids.tolist()
        return ids

    def without_core(self) -> "Labeller":
        """The same, but every chat takes the reference labeller."""
        twin = copy(self)
        twin.native = {}
        return twin

    def cancel(self) -> None:
        """Make the core stop what other threads have under way, since the build is ending."""
        for native in self.native.values():
            native.cancel()

    def prepare(self, chat: Chat, trains: bool = True) -> tuple[ChatTemplate, Chat]:
        """The template for a chat, and the chat as that template needs it. Raises RowError."""
        templates = self.templates
        if not templates:
            raise TokenmillError(
                "the data holds chats, and there is no chat template to render them with",
                "Use the model's instruct version, or give --template a Jinja file or one of: "
                f"{', '.join(built_in_names())}.",
            )
        template = templates["default"]
        if "processor" in templates and chat.has_images():
            template = templates["processor"]
        elif chat.tools:
            template = templates.get("tool_use", template)
        system = self.labelling.system
        if system is not None and not any(m.role in ("system", "developer") for m in chat.messages):
            chat = structs.replace(chat, messages=[Message("system", system), *chat.messages])
        if trains and (masked := with_masks(chat, self.labelling)) is not chat:
            check_edges(chat := masked, template.cuts)
        return template, template.prepare(chat)

    def encode(self, rendered: Mapping[int, Rendered], reference: bool = False) -> Samples:
        flat = [(row, sample) for row, (own, _) in rendered.items() for sample in own]
        trained = [(at, a, b) for at, (_, s) in enumerate(flat) for _, a, b in s.trained]
        control = [(at, a, b) for at, (_, s) in enumerate(flat) for a, b in s.control_text]
        encode = partial(self.encoder.encode, [sample.text for _, sample in flat])
        spans, as_text = (np.array(table, np.int64).reshape(-1, 3) for table in (trained, control))
        tokens, errors = encode(spans, as_text, reference=reference)
        masked = [(at, a, b) for at, (_, s) in enumerate(flat) for a, b in s.untrained]
        if masked:
            touched, unplaced = encode(np.array(masked, np.int64), as_text, reference=reference)
            errors |= unplaced
            # A refused text has no tokens, so the two results are lined up text by text.
            for at in {at for at, _, _ in masked} - errors.keys():
                tokens.sample(at).trained[touched.sample(at).trained] = False
        rows = [row for row, _ in flat]
        last_length = dict(zip(rows, tokens.lengths.tolist(), strict=True))
        notes = [
            # A cost in bytes becomes one in tokens, at the rate of the chat's last sample.
            (row, note._replace(cost=note.cost * last_length[row] // len(own[-1].text.encode())))
            for row, (own, about) in rendered.items()
            for note in about
        ]
        refused = {rows[at]: error for at, error in errors.items()}
        return Samples(tokens, np.array(rows, np.int64), refused, notes).without(list(refused))

    def measure(self, texts: list[str]) -> list[int]:
        """About how many tokens each text has."""
        try:
            lengths: list[int] = np.diff(self.encoder.ids(texts)[1]).tolist()
        except RowError:
            return list(map(len, texts))
        return lengths

    def check_trained_whole(self, record: Pair | Rated) -> None:
        for side in sides_of(record):
            answer = isinstance(side, Chat) and with_masks(side, self.labelling).messages[-1]
            if isinstance(answer, MaskedMessage):
                raise RowError(
                    "part of a judged answer is untrained, and preference trainers take it whole",
                    "Take the mask off, or build without --untrained.",
                )

    def _label_chats(
        self, template: ChatTemplate, chats: Mapping[int, Chat], reference: bool, limit: int | None
    ) -> Samples:
        parts, left = [], list(chats)
        native = None if reference else self.native.get(template)
        if native and (encoder := self.encoder.native()):
            samples, left = native.label(chats, encoder, limit)
            parts.append(samples)
        batch: dict[int, Rendered] = {}
        size = 0
        for row in left:
            try:
                batch[row] = self._render(template, chats[row], reference)
                size += sum(len(sample.text) for sample in batch[row][0])
            except RowError as error:
                parts.append(Samples.none({row: error}))
            if batch and (size > _BATCH_CHARACTERS or row == left[-1]):
                parts.append(self.encode(batch, reference))
                batch, size = {}, 0
        return Samples.merge(parts)

    def _render(self, template: ChatTemplate, chat: Chat, reference: bool) -> Rendered:
        lacks = []
        if not reference and template in self.native:
            try:
                return self.native[template].render(chat)
            except LeftToReference as lack:
                lacks = [Note(f"lacks {lack.construct}")] if lack.construct else []
        samples, notes = label_chat(template, chat, self.labelling)
        return samples, notes + lacks
