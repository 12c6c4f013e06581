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

# tokenmill itself gives these variables to a template.
_OWN_VARIABLES = frozenset(("messages", "tools", "add_generation_prompt", "strftime_now"))
# Rendered text is encoded in batches of about this many characters, to bound memory.
_BATCH_CHARACTERS = 4 << 20


class Labeller:
    """Labels records with the core where it can, and otherwise with the reference labeller.

    `sources` are the templates' texts by name, as `choose_templates` gives them.
    """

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
        """Return the template variables that a row may set."""
        read = {name for t in self.templates.values() for name in t.jinja.names_read()}
        return frozenset(n for n in read - _OWN_VARIABLES if not n.endswith("_token"))

    @cached_property
    def words(self) -> frozenset[str]:
        """Return every word of the templates.

        A message's key that is not among them is never read.
        """
        sources = (template.jinja.source for template in self.templates.values())
        return frozenset(re.findall(r"\w+", " ".join(sources)))

    def spells_special_token(self, text: str) -> bool:
        return bool(any_of(self._guarded).search(text))

    def label(self, records: Mapping[int, Record], limit: int | None = None) -> Samples:
        """Label the records.

        With a `limit`, longer samples may come back cut to it. Their outline is still whole.
        """
        chats: dict[ChatTemplate, dict[int, Chat]] = defaultdict(dict)
        plain: dict[int, Text | Completion] = {}
        judged: dict[int, Pair | Rated] = {}
        refused: dict[int, RowError] = {}
        for row, record in records.items():
            if type(record) is Completion and self.templates:
                record = record.as_chat()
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
        parts = [self._label_chats(t, own, limit) for t, own in chats.items()]
        parts.append(Samples.none(refused))
        if judged:
            parts.append(label_preferences(judged, self.label))
        if plain:
            guarded = any_of(self._guarded)
            parts.append(label_plain(plain, self._model, self.labelling, guarded, self.encode))
        return self.numbered_as_given(Samples.merge(parts), records)

    def numbered_as_given(self, samples: Samples, records: Mapping[int, Record]) -> Samples:
        """Make the samples' answers count the records' own messages, and not that of --system."""
        trains_all = self.labelling.train_on == "all"
        if self.labelling.system is None and not trains_all:
            return samples
        answers = []
        for row, own in zip(samples.rows.tolist(), samples.answers, strict=True):
            if isinstance(chat := records[row], Chat) and trains_all:
                own = [at for at, m in enumerate(chat.messages) if m.role == "assistant"]
            elif not isinstance(chat, Chat) or _has_no_system_prompt(chat):
                own = [at - 1 for at in own]
            answers.append(own)
        return structs.replace(samples, answers=answers)

    def render(self, chat: Chat) -> Rendered:
        return self._render(*self.prepare(chat))

    def prompt(self, chat: Chat) -> list[int]:
        """Return the ids that the model is given at inference."""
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

    def reference(self, encoder: Encoder | None = None) -> "Labeller":
        """Return a twin that gives every chat to the reference labeller, and then to `encoder`."""
        twin = copy(self)
        twin.native, twin.encoder = {}, encoder or self.encoder
        return twin

    def cancel(self) -> None:
        """Make the core stop what other threads have under way, since the build is ending."""
        for native in self.native.values():
            native.cancel()

    def prepare(self, chat: Chat, trains: bool = True) -> tuple[ChatTemplate, Chat]:
        """Choose a chat's template, and put the chat in the form it needs. May raise RowError."""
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
        if system is not None and _has_no_system_prompt(chat):
            chat = structs.replace(chat, messages=[Message("system", system), *chat.messages])
        if trains and (masked := with_masks(chat, self.labelling)) is not chat:
            check_edges(chat := masked, template.cuts)
        return template, template.prepare(chat)

    def encode(self, rendered: Mapping[int, Rendered]) -> Samples:
        flat = [(row, sample) for row, (own, _) in rendered.items() for sample in own]
        trained = [(at, a, b) for at, (_, s) in enumerate(flat) for _, a, b in s.trained]
        control = [(at, a, b) for at, (_, s) in enumerate(flat) for a, b in s.control_text]
        encode = partial(self.encoder.encode, [sample.text for _, sample in flat])
        spans, as_text = (np.array(table, np.int64).reshape(-1, 3) for table in (trained, control))
        tokens, errors = encode(spans, as_text)
        masked = [(at, a, b) for at, (_, s) in enumerate(flat) for a, b in s.untrained]
        if masked:
            touched, unplaced = encode(np.array(masked, np.int64), as_text)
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
        answers = [sorted({span[0] for span in s.trained} - {-1}) for _, s in flat]
        samples = Samples(tokens, np.array(rows, np.int64), answers, refused, notes)
        return samples.without(list(refused))

    def measure(self, texts: list[str]) -> list[int]:
        """Estimate how many tokens each text has."""
        try:
            lengths: list[int] = np.diff(self.encoder.ids(texts)[1]).tolist()
        except RowError:
            return list(map(len, texts))
        return lengths

    def check_trained_whole(self, record: Pair | Rated) -> None:
        for side in sides_of(record):
            if isinstance(side, Chat) and with_masks(side, self.labelling).messages[-1].mask:
                raise RowError(
                    "part of a judged answer is untrained, and preference trainers take it whole",
                    "Take the mask off, or build without --untrained.",
                )

    def _label_chats(
        self, template: ChatTemplate, chats: Mapping[int, Chat], limit: int | None
    ) -> Samples:
        parts: list[Samples] = []
        declined: dict[int, LeftToReference | None] = dict.fromkeys(chats)
        if (native := self.native.get(template)) and (encoder := self.encoder.native()):
            samples, declined = native.label(chats, encoder, limit)
            parts.append(samples)
        batch: dict[int, Rendered] = {}
        size = 0
        for row, lack in declined.items():
            try:
                batch[row] = self._render(template, chats[row], lack)
                size += sum(len(sample.text) for sample in batch[row][0])
            except RowError as error:
                parts.append(Samples.none({row: error}))
            if size > _BATCH_CHARACTERS:
                parts.append(self.encode(batch))
                batch, size = {}, 0
        return Samples.merge([*parts, self.encode(batch)] if batch else parts)

    def _render(
        self, template: ChatTemplate, chat: Chat, lack: LeftToReference | None = None
    ) -> Rendered:
        """A chat that the core has declined already comes with its `lack`."""
        if lack is None and template in self.native:
            try:
                return self.native[template].render(chat)
            except LeftToReference as declined:
                lack = declined
        samples, notes = label_chat(template, chat, self.labelling)
        return samples, [
            *notes,
            Note(f"lacks {lack.construct}"),
        ] if lack and lack.construct else notes


def _has_no_system_prompt(chat: Chat) -> bool:
    return not any(message.role in ("system", "developer") for message in chat.messages)
