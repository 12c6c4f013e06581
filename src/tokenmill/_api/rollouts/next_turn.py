"""The text that a template writes from the end of an answer through the next generation prompt.

The new messages are rendered after several short stand-in chats, and are refused if their text
differs between those. A dependence that no stand-in shows is not found. Two are known: where a
result follows an answer with no call, DeepSeek-V3.2 and Solar Open leave out part of our text.
"""

import json
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

from msgspec import structs

from tokenmill._api.rollouts.histories import (
    ANSWER_END,
    History,
    Variation,
    fullest,
    variations,
    words_looked_for,
)
from tokenmill._api.rollouts.seam import Seam, find_seam
from tokenmill._base.chat import Chat, Message, Role
from tokenmill._base.errors import RowError
from tokenmill._base.texts import Span
from tokenmill._labelling.adapting import NAMED_ID
from tokenmill._labelling.labeller import Labeller
from tokenmill._labelling.reference import render_prompt
from tokenmill._labelling.templates import ChatTemplate

_ANOTHER_TEMPLATE = "Choose a template that can express them."
_LINKING_KEYS = ("name", "tool_call_id")
# Every text of an outline's messages begins with this.
_NEW = "Zqnew"


class NextTurn(NamedTuple):
    seam: Seam
    # It begins with the seam.
    text: str
    # This says where the data spells a special token.
    control_text: list[Span]


class _Outline(NamedTuple):
    """New messages without their text. Each outline is tried after every history just once."""

    # This has each message's role, and which of `_LINKING_KEYS` it has.
    messages: tuple[tuple[Role, tuple[str, ...]], ...]
    follows_call: bool
    # This is None if the caller did not say.
    has_tools: bool | None = None
    template_args_json: str = "null"

    def chat(self) -> Chat:
        messages = [
            Message(role, f"{_NEW}{at}x", extra=dict.fromkeys(keys, f"{_NEW}{at:04}") or None)
            for at, (role, keys) in enumerate(self.messages)
        ]
        return Chat(messages, None, json.loads(self.template_args_json))


_USUAL_OUTLINES = (
    _Outline((("user", ()),), follows_call=False),
    _Outline((("tool", _LINKING_KEYS),), follows_call=True),
)


class _Rendering(NamedTuple):
    history: History
    template: ChatTemplate
    # This is what follows the last answer's own text.
    text: str

    def from_stop(self, seam: Seam) -> str | None:
        at = self.text.find(seam.stop)
        return None if at < 0 else self.text[at:]


class NextTurns:
    def __init__(self, labeller: Labeller) -> None:
        self._labeller = labeller
        self._surveyed = lru_cache(maxsize=256)(self._survey)

    def render(self, new: Chat, follows_call: bool, has_tools: bool | None) -> NextTurn:
        """Raises RowError if the text cannot be known from the new messages alone."""
        links = (tuple(k for k in _LINKING_KEYS if k in (m.extra or ())) for m in new.messages)
        messages = tuple(zip((m.role for m in new.messages), links, strict=True))
        outline = _Outline(messages, follows_call, has_tools, json.dumps(new.template_args))
        if isinstance(surveyed := self._surveyed(outline), RowError):
            raise RowError(surveyed.cause, surveyed.remedy)
        history, seam = surveyed
        ids = [(m.extra or {}).get("tool_call_id") for m in new.messages if m.role == "tool"]
        are_named = all(NAMED_ID.fullmatch(str(id_)) for id_ in ids)
        if (
            not are_named
            and self._labeller.adapter_for(history.followed_by(new))[0].needs_named_ids
        ):
            raise RowError(
                "this model spells a call's name and number in its id, and a result has another id",
                'Give each result the "tool_call_id" that the model wrote, as in functions.tide:0.',
            )
        template, chat, _ = self._labeller.prepare(
            history.followed_by(new), False, is_stand_in=True
        )
        whole = render_prompt(template, chat)
        plain = _after_answer(history, template, whole.text)
        # The outline had other text and keys, on which the template may act differently.
        self._check_same(plain, seam, fullest(history, has_tools is not None), new)
        if (from_stop := plain.from_stop(seam)) is None:
            raise RowError("the chat template does not close the answer before these messages")
        text = seam.before_stop + from_stop
        start = len(whole.text) - len(text)
        control = [(a - start, b - start) for a, b in whole.control_text if a >= start]
        return NextTurn(seam, text, control)

    @cached_property
    def usual_seams(self) -> dict[Role, Seam]:
        """Return the template's seams from an answer to a user, and from a call to its result."""
        seams: dict[Role, Seam] = {}
        for outline in _USUAL_OUTLINES:
            with suppress(RowError):
                seams[outline.messages[0][0]] = _seam_of(self._plainest(outline))
        return seams

    @cached_property
    def _words(self) -> list[str]:
        trees = (template.jinja.parse() for template in self._labeller.templates.values())
        return list(dict.fromkeys(word for tree in trees for word in words_looked_for(tree)))

    def _survey(self, outline: _Outline) -> tuple[History, Seam] | RowError:
        """A refusal is returned, not raised, so that it is cached too."""
        new = outline.chat()
        try:
            plain = self._plainest(outline)
            seam = _seam_of(plain)
            moves_text = self._moves_text(plain, seam, new)
            asked = structs.replace(plain.history, has_calls=outline.follows_call)
            tried = {repr(asked.followed_by(new))}
            for variation in variations(asked, outline.has_tools is not None, self._words):
                # Many come to the same chat, as where there is no call whose name could differ.
                chat = repr(variation.history.followed_by(new))
                if chat not in tried and not (moves_text and variation.history.lead_in):
                    tried.add(chat)
                    self._check_same(plain, seam, variation, new)
        except RowError as error:
            return error
        return plain.history, seam

    def _moves_text(self, plain: _Rendering, seam: Seam, new: Chat) -> bool:
        """Gemma 4 moves text from beside a call to after its results. In sampled ids it stays."""
        with suppress(RowError):
            with_text = self._render(structs.replace(plain.history, lead_in="Zq2 "), new)
            return ANSWER_END in (with_text.from_stop(seam) or "")
        return False

    def _plainest(self, outline: _Outline) -> _Rendering:
        """Return the outline after the plainest history that lets the template show all of it."""
        new = outline.chat()
        dialect = self._labeller.adapter_for(new)[0].template.dialect
        plain = History(
            has_calls=outline.follows_call,
            system="Zq0" if dialect.needs_system else "",
            reasoning="Zqr" if dialect.needs_reasoning else None,
        )
        errors = []
        for tools in (0, 1) if outline.has_tools is None else (int(outline.has_tools),):
            try:
                rendering = self._render_calls_or_text(structs.replace(plain, tools=tools), new)
                _check_shown(new, rendering.text)
                return rendering
            except RowError as error:
                errors.append(error)
        raise errors[-1]

    def _check_same(self, plain: _Rendering, seam: Seam, variation: Variation, new: Chat) -> None:
        # Without tools, a model's other template may apply, which may not know calls.
        may_be_text = not plain.history.has_calls or variation.history.tools < plain.history.tools
        render = self._render_calls_or_text if may_be_text else self._render
        try:
            other = render(variation.history, new)
        except RowError:
            # The ids cannot have come from a history that the template refuses.
            return
        if plain.history.has_calls or other.history.has_calls:
            # What comes before the stop token is the end of the call, which the model writes.
            is_same = plain.from_stop(seam) == other.from_stop(seam)
        else:
            is_same = plain.text == other.text
        if not is_same:
            raise RowError(
                f"the chat template's text for these messages depends on {variation.cause}, "
                "which extend is not given",
                variation.remedy,
            )

    def _render_calls_or_text(self, history: History, new: Chat) -> _Rendering:
        """Under a template that cannot show the calls, the model must have written them as text."""
        try:
            return self._render(history, new)
        except RowError:
            if history.has_calls:
                with suppress(RowError):
                    return self._render(structs.replace(history, has_calls=False), new)
            raise

    def _render(self, history: History, new: Chat) -> _Rendering:
        template, chat, _ = self._labeller.prepare(
            history.followed_by(new), False, is_stand_in=True
        )
        variables = template.dialect.variables(chat) | {"add_generation_prompt": True}
        text = template.jinja.render(variables, len(repr(variables)))
        return _after_answer(history, template, text)


def _after_answer(history: History, template: ChatTemplate, text: str) -> _Rendering:
    if (end := history.answer_end(text)) is None:
        raise RowError(
            "the chat template leaves out the answer before these messages", _ANOTHER_TEMPLATE
        )
    return _Rendering(history, template, text[end:])


def _check_shown(outline: Chat, text: str) -> None:
    for number, message in enumerate(outline.messages, 1):
        if message.texts()[0] not in text:
            raise RowError(
                f"the chat template does not write message {number} ({message.role}) after the "
                "answer",
                _ANOTHER_TEMPLATE,
            )


def _seam_of(outline: _Rendering) -> Seam:
    gap, _, rest = outline.text.partition(f"{_NEW}0x")
    seam = find_seam(outline.template, gap, rest, outline.history.has_calls)
    # A result's name or id may come before its text, and is no part of the seam either.
    return structs.replace(seam, lead=seam.lead.partition(_NEW)[0])
