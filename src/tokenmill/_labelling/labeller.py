"""Records to labelled samples, under one model and one source's settings."""

import re
from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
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
    Tokenized,
    sides_of,
)
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError, TokenmillError
from tokenmill._base.model import Model
from tokenmill._base.texts import any_of
from tokenmill._base.tokens import Marks, Tokens, offsets_of
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.adapting import Adapted, Adapter, numbered
from tokenmill._labelling.masks import check_edges, with_masks
from tokenmill._labelling.native import LeftToReference, NativeLabeller
from tokenmill._labelling.plain_text import label_plain, label_tokenized
from tokenmill._labelling.preferences import label_preferences
from tokenmill._labelling.reference import label_chat, render_prompt
from tokenmill._labelling.rendered import Note, Refusal, Rendered, RenderedSample, left_to_reference
from tokenmill._labelling.samples import Samples
from tokenmill._labelling.templates import ChatTemplate, built_in_names, check_markers
from tokenmill._labelling.templates.control_text import guarded_tokens
from tokenmill._labelling.templates.dialect import chat_has_reasoning
from tokenmill._tokenizer.decoder import Decoder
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
        # A reward model scores each side of a pair to its very end, past the stop token.
        self.scores_sequences = False
        # For trees, the core gives only what each of a chat's samples adds to the one before.
        self.for_trees = False
        # Only a build reads the marks of tokens.
        self.wants_marks = False
        self._guarded = guarded_tokens(model, sources, labelling)
        self.templates: dict[str, ChatTemplate] = {}
        # A template with a switch for thinking has a second adapter, for the other setting.
        self._adapters: dict[str, list[Adapter]] = {}
        for name in filter(sources.__contains__, ("default", "tool_use", "processor")):
            own = [ChatTemplate(sources[name], model, labelling, self._guarded)]
            if (switch := own[0].switch).values:
                arguments = labelling.template_arg | switch.setting(on=switch.is_off)
                other = replace(labelling, template_arg=arguments)
                own.append(ChatTemplate(sources[name], model, other, self._guarded))
            self.templates[name] = own[0]
            self._adapters[name] = [Adapter(t, not labelling.no_reasoning) for t in own]
        self.has_chat_format = bool(sources or (model.why_no_template and not labelling.template))
        default = self.templates.get("default")
        self.concerns: list[Concern] = (
            check_markers(default, model, labelling.template) if default else []
        )
        self.native: dict[ChatTemplate, NativeLabeller] = {}
        for adapters in self._adapters.values():
            try:
                self.native |= {a.template: NativeLabeller(a.template, labelling) for a in adapters}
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
        adapted: dict[int, Adapted] = {}
        plain: dict[int, Text | Completion] = {}
        judged: dict[int, Pair | Rated] = {}
        given: dict[int, Tokenized] = {}
        refused: dict[int, RowError] = {}
        for row, record in records.items():
            if type(record) is Completion and self.has_chat_format:
                record = record.as_chat()
            try:
                if type(record) is Chat:
                    own = adapted[row] = self.prepare(record)
                    chats[own.template][row] = own.chat
                elif isinstance(record, Pair | Rated):
                    check_trained_whole(record, self.labelling)
                    judged[row] = record
                elif type(record) is Tokenized:
                    given[row] = record
                else:
                    plain[row] = record  # type: ignore[assignment]
            except RowError as error:
                refused[row] = error
        of_chats = Samples.merge([self._label_chats(t, own, limit) for t, own in chats.items()])
        parts = [self.as_given(of_chats, adapted), Samples.none(refused)]
        if judged:
            parts.append(
                label_preferences(judged, self.label, self.has_chat_format, self.scores_sequences)
            )
        if given:
            parts.append(label_tokenized(given, self._model, self.labelling))
        if plain:
            guarded = any_of(self._guarded)
            parts.append(label_plain(plain, self._model, self.labelling, guarded, self.encode))
        return Samples.merge(parts)

    def as_given(self, samples: Samples, chats: Mapping[int, Adapted]) -> Samples:
        """Note what each chat's adaptation took, and number messages as the given chat does."""
        trains_all = self.labelling.train_on == "all"
        if not (trains_all or self.labelling.system is not None):
            chats = {row: own for row, own in chats.items() if own.codes}
        if not chats:
            return samples
        answers = list(samples.answers)
        for at, row in enumerate(samples.rows.tolist()):
            if own := chats.get(row):
                every = (n for n, m in enumerate(own.chat.messages) if m.role == "assistant")
                answers[at] = own.given(every if trains_all else answers[at])
        notes = [(row, chats[row].noted(n) if row in chats else n) for row, n in samples.notes]
        notes += [
            (row, Note(code))
            for row in chats.keys() - samples.refused.keys()
            for code in chats[row].codes
        ]
        refused = {
            row: Refusal(error.kind, chats[row].given([error.message])[0])
            for row, error in samples.refused.items()
            if row in chats and isinstance(error, Refusal)
        }
        return structs.replace(
            samples, answers=answers, notes=notes, refused=samples.refused | refused
        )

    def render(self, chat: Chat) -> Rendered:
        adapted = self.prepare(chat)
        samples, notes = self._render(adapted.template, adapted.chat)
        return samples, [*notes, *map(Note, adapted.codes)]

    def prompt(self, chat: Chat) -> list[int]:
        """Return the ids that the model is given at inference."""
        template, chat, _ = self.prepare(chat, trains=False)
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
        twin.native, twin.encoder, twin.wants_marks = {}, encoder or self.encoder, False
        return twin

    def cancel(self) -> None:
        """Make the core stop what other threads have under way, since the build is ending."""
        for native in self.native.values():
            native.cancel()

    def prepare(self, chat: Chat, trains: bool = True, is_stand_in: bool = False) -> Adapted:
        """Choose a chat's template, and put the chat in the form it needs. May raise RowError.

        A stand-in's answers stand for sampled ids, so they say nothing of thinking or of call ids.
        """
        chat = with_system_prompt(chat, self.labelling.system)
        adapter, turns_thinking_on = self.adapter_for(
            structs.replace(chat, messages=chat.messages[-1:]) if is_stand_in else chat
        )
        if trains and (masked := with_masks(chat, self.labelling)) is not chat:
            check_edges(chat := masked, adapter.template.cuts)
        adapted = adapter.adapt(chat, keeps_ids=is_stand_in)
        return (
            adapted._replace(codes=("thinking_on", *adapted.codes))
            if turns_thinking_on
            else adapted
        )

    def adapter_for(self, chat: Chat) -> tuple[Adapter, bool]:
        """Also say whether it is we who turn the template's switch for thinking on."""
        adapters = self._adapters
        if not adapters:
            raise TokenmillError(*self._model.why_no_template or _no_template())
        own = adapters["default"]
        if "processor" in adapters and chat.has_images():
            own = adapters["processor"]
        elif chat.tools:
            own = adapters.get("tool_use", own)
        if len(own) == 1:
            return own[0], False
        switch = own[0].template.switch
        if (wants := switch.is_on_in(chat.template_args or {})) is not None:
            return own[wants == switch.is_off], False
        is_free = switch.is_on_in(self.labelling.template_arg) is None
        turns_on = is_free and chat_has_reasoning(chat) and own[1].trains_reasoning
        return own[turns_on], turns_on

    def misread_marker(self, chat: Chat, answer: Message) -> str | None:
        """Return a marker in the answer's text that the template would take for its own."""
        return self.adapter_for(chat)[0].markers.misread(answer) if self._adapters else None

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
        if self.wants_marks and any(sample.parts for _, sample in flat):
            marks = [self._marks(sample, tokens.sample(at)) for at, (_, sample) in enumerate(flat)]
            tokens = Tokens(tokens.ids, tokens.trained, tokens.offsets, np.concatenate(marks))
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

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self._model.tokenizer_json)

    def _marks(self, sample: RenderedSample, tokens: Tokens) -> Marks:
        """Place tokens by the bytes that they spell, since not every library gives offsets."""
        marks, text = np.zeros(len(tokens.ids), np.uint8), sample.text
        if not (sample.parts and len(marks)):
            return tokens.marks
        bounds = offsets_of(self._decoder.lengths_of(tokens.ids))
        edges = np.array([span[:2] for span in sample.parts])
        if not text.isascii():
            points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
            edges = offsets_of(np.digitize(points, [0, 0x80, 0x800, 0x10000]))[edges]
        # A tokenizer that changes the text spells a few bytes more or fewer than it has.
        edges = edges * int(bounds[-1]) // len(text.encode(errors="surrogatepass"))
        firsts = np.searchsorted(bounds, edges[:, 0], side="right") - 1
        for first, last, span in zip(
            firsts, np.searchsorted(bounds, edges[:, 1]), sample.parts, strict=True
        ):
            marks[first:last] = span[2]
        return marks

    def measure(self, texts: list[str]) -> list[int]:
        """Estimate how many tokens each text has."""
        try:
            lengths: list[int] = np.diff(self.encoder.ids(texts)[1]).tolist()
        except RowError:
            return list(map(len, texts))
        return lengths

    def _label_chats(
        self, template: ChatTemplate, chats: Mapping[int, Chat], limit: int | None
    ) -> Samples:
        parts: list[Samples] = []
        declined: dict[int, LeftToReference | None] = dict.fromkeys(chats)
        if (native := self.native.get(template)) and (encoder := self.encoder.native()):
            samples, declined = native.label(chats, encoder, limit, self.for_trees)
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
        if lack and lack.construct:
            notes.append(Note(f"lacks {lack.construct}"))
        return samples, notes


def _no_template() -> tuple[str, str]:
    return (
        "the data holds chats, and there is no chat template to render them with",
        "Use the model's instruct version, or give --template a Jinja file or one of: "
        f"{', '.join(built_in_names())}.",
    )


def with_system_prompt(chat: Chat, text: str | None) -> Chat:
    """Apply --system."""
    if text is None or any(message.role in ("system", "developer") for message in chat.messages):
        return chat
    messages = [Message("system", text, places=(0,)), *numbered(chat).messages]
    return structs.replace(chat, messages=messages)


def check_trained_whole(record: Pair | Rated, labelling: Labelling) -> None:
    for side in sides_of(record):
        if isinstance(side, Chat) and with_masks(side, labelling).messages[-1].mask:
            raise RowError(
                "part of a judged answer is untrained, and preference trainers take it whole",
                "Take the mask off, or build without --untrained.",
            )
