"""Learns which adaptations a template needs, and applies them to chats."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from msgspec import structs

from tokenmill._base.chat import Chat, Message
from tokenmill._base.errors import RowError
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.adapting.changes import numbered
from tokenmill._labelling.adapting.spelt_markers import (
    SpeltMarkers,
    with_markers_kept,
    with_results_masked,
)
from tokenmill._labelling.adapting.steps import (
    MASKED_WITH_REASONING,
    MISSING_IDS,
    NAMED_IDS,
    STEPS,
    TEXT_ALONE,
    TEXT_WITH_REASONING,
    Feature,
    Step,
    features_of,
)
from tokenmill._labelling.reference import label_chat
from tokenmill._labelling.rendered import Note
from tokenmill._labelling.templates import ChatTemplate
from tokenmill._labelling.templates.probing import QUESTION, probe_chat

_PROBE_WORD = re.compile(r"Zq\w+")
_USUAL = Labelling()
# The features of a chat whose user and assistant simply take turns.
_PLAIN = frozenset([("start", "user"), ("user", "assistant"), ("assistant", "user")])


class Adapted(NamedTuple):
    template: ChatTemplate
    chat: Chat
    # These are the codes of the departures that the chat took.
    codes: tuple[str, ...] = ()

    def given(self, numbers: Iterable[int]) -> list[int]:
        """Return the places in the given chat of the messages that these stand for."""
        return sorted({at for n in numbers for at in self.chat.messages[n].places or (n,)})

    def noted(self, note: Note) -> Note:
        return note._replace(
            message=self.given([note.message])[0], answers=self.given(note.answers)
        )


class _Flaws(NamedTuple):
    """What goes wrong with a small chat. The weightiest comes first, so that fewer is better."""

    is_refused: bool
    texts_lost: int = 0
    samples: int = 0


class Adapter:
    """A step is probed when a chat first has its feature, so plain chats cost no probe."""

    def __init__(self, template: ChatTemplate, may_reason: bool) -> None:
        self.template = template
        self.markers = SpeltMarkers(template)
        self._needs: dict[Step, bool] = {}
        # These are the features that may call for a step, and those that have been probed.
        self._features, self._probed = {step.feature for step in STEPS}, set[Feature]()
        if not may_reason or template.switch.is_off:
            self._needs[TEXT_ALONE] = False
        if template.dialect.needs_system:
            self._needs |= {s: False for s in STEPS if s.feature == ("start", "system")}

    def adapt(self, chat: Chat, keeps_ids: bool = False) -> Adapted:
        """With `keeps_ids`, the ids are the model's own, whichever tool they name."""
        if (features := features_of(chat)) <= _PLAIN:
            return Adapted(self.template, chat)
        codes: tuple[str, ...] = ()
        if "markers" in features:
            if kept := with_markers_kept(chat, self.markers):
                chat, codes = kept, ("marker_kept_in_answer",)
            tags = self.template.grammar.result_tags
            if tags and (masked := with_results_masked(chat, tags)):
                chat, codes = masked, (*codes, "result_masked")
            chat = self.template.prepare(chat)
        if not (shared := features & self._features):
            return Adapted(self.template, chat, codes)
        for feature in shared - self._probed:
            self._probe_all(feature)
        chat, steps = self._apply(chat, features, {NAMED_IDS: False} if keeps_ids else {})
        return Adapted(self.template, chat, (*codes, *dict.fromkeys(s.code for s in steps)))

    def _probe_all(self, feature: Feature) -> None:
        # Every step is probed, so that `_apply` need try none that the template can do without.
        needs = [self.needs(step) for step in STEPS if step.feature == feature]
        if not any(needs):
            self._features.discard(feature)
        self._probed.add(feature)

    def needed(self) -> list[str]:
        return list(dict.fromkeys(step.code for step in STEPS if self.needs(step)))

    @property
    def needs_named_ids(self) -> bool:
        return self.needs(NAMED_IDS)

    @cached_property
    def trains_reasoning(self) -> bool:
        example = probe_chat(self.template.dialect, QUESTION, Message("assistant", "Zq2", "Zqr"))
        return not any(self._flaws(example, {})[:2])

    def needs(self, step: Step) -> bool:
        if step not in self._needs:
            self._needs[step] = self._probe(step)
        return self._needs[step]

    def _apply(
        self, chat: Chat, features: set[Feature], decided: Mapping[Step, bool]
    ) -> tuple[Chat, list[Step]]:
        taken = []
        for step in STEPS:
            if step.feature not in features or not decided.get(step, self._needs.get(step, True)):
                continue
            # The step is probed only if it would change the chat. Otherwise two steps' examples
            # could each ask about the other without end.
            changed = step.change(numbered(chat))
            if changed and changed.messages and (step in decided or self.needs(step)):
                chat, features = changed, features_of(changed)
                taken.append(step)
        return chat, taken

    def _probe(self, step: Step) -> bool:
        # Under a template with no reasoning at all, a mask must not turn reasoning into text.
        if step is MASKED_WITH_REASONING and not self.trains_reasoning:
            return False
        example = probe_chat(self.template.dialect, *step.example)
        if step.tool:
            example = structs.replace(example, tools=[{"type": "function", "function": step.tool}])
        before, after = (self._flaws(example, {step: applies}) for applies in (False, True))
        if step in (TEXT_ALONE, TEXT_WITH_REASONING):
            # A template that moves the text out of its turn needs a sample for each such call.
            return after < before
        if step is MISSING_IDS and not after.is_refused and self._matches_by_id(example):
            return True
        return after[:2] < before[:2]

    def _matches_by_id(self, example: Chat) -> bool:
        """Say whether the template uses ids that it never shows, to find each result's call."""
        features = features_of(example)
        chats = (self._apply(example, features, {MISSING_IDS: on})[0] for on in (False, True))
        without, with_ids = chats
        try:
            texts = [label_chat(self.template, c, _USUAL)[0][-1].text for c in (without, with_ids)]
        except RowError:
            return False
        ids = (call.id or "" for message in with_ids.messages for call in message.tool_calls)
        return texts[0] != texts[1] and not any(id_ in texts[1] for id_ in ids)

    def _flaws(self, example: Chat, decided: Mapping[Step, bool]) -> _Flaws:
        chat, _ = self._apply(example, features_of(example), decided)
        try:
            samples, _ = label_chat(self.template, chat, _USUAL)
        except RowError:
            return _Flaws(True)
        trained = "".join(s.text[start:end] for s in samples for _, start, end in s.trained)
        lost = 0
        for message in example.messages:
            own = repr((message.content, message.reasoning, message.tool_calls))
            shown = trained if message.role == "assistant" else samples[-1].text
            lost += sum(word not in shown for word in _PROBE_WORD.findall(own))
        return _Flaws(False, lost, len(samples))
