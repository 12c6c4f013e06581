"""Chats to texts with trained spans, under one model and one set of settings."""

import re
from collections.abc import Mapping
from datetime import datetime

from msgspec import structs

from tokenmill._base.chat import Chat, Message
from tokenmill._base.errors import TokenmillError, suggest
from tokenmill._base.model import Model
from tokenmill._base.texts import any_of
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.templates.choice import built_in_names
from tokenmill._labelling.templates.compiled import CompiledTemplate
from tokenmill._labelling.templates.markers import Markers
from tokenmill._labelling.templates.plans import Rendered
from tokenmill._labelling.templates.source import Source
from tokenmill._labelling.templates.vocabulary import check_markers


class Renderer:
    """`texts` are the templates by name, as `choose_templates` gives them."""

    def __init__(self, model: Model, texts: Mapping[str, str], labelling: Labelling) -> None:
        self._system = labelling.system
        self._model = model
        # The special tokens that data may not spell.
        self.guarded_tokens = _guarded_tokens(model, texts, labelling)
        self.control: re.Pattern[str] = any_of(self.guarded_tokens)
        markers = Markers(model.added_tokens)
        variables = model.named_tokens | labelling.template_arg
        today = datetime.fromisoformat(labelling.date)
        self.templates = {
            name: CompiledTemplate(
                Source(text, variables, today), markers, model.stop_tokens, self.control, labelling
            )
            for name, text in texts.items()
            if name in ("default", "tool_use")
        }
        default = self.templates.get("default")
        self.concerns = check_markers(default, model, labelling.template) if default else []

    @property
    def stop_tokens(self) -> list[str]:
        found = [stop for template in self.templates.values() for stop in template.grammar.stops]
        return list(dict.fromkeys(found or self._model.stop_tokens))

    def render(self, chats: Mapping[int, Chat], into: Rendered, reference: bool = False) -> None:
        for template, group in self._by_template(chats):
            (template.render_each if reference else template.render)(group, into)

    def render_prompt(self, chat: Chat, into: Rendered) -> None:
        for template, group in self._by_template({0: chat}):
            template.render_prompt(group[0], into)

    def _by_template(
        self, chats: Mapping[int, Chat]
    ) -> list[tuple[CompiledTemplate, Mapping[int, Chat]]]:
        if not chats:
            return []
        if not self.templates:
            raise TokenmillError(
                "the data holds chats, and there is no chat template to render them with",
                "Use the model's instruct version, or give --template a Jinja file or one of: "
                f"{', '.join(built_in_names())}.",
            )
        if self._system is not None:
            chats = {row: _with_system(chat, self._system) for row, chat in chats.items()}
        if "tool_use" not in self.templates:
            return [(self.templates["default"], chats)]
        with_tools = {row: chat for row, chat in chats.items() if chat.tools}
        without = {row: chat for row, chat in chats.items() if not chat.tools}
        groups = [(self.templates["default"], without), (self.templates["tool_use"], with_tools)]
        return [(template, group) for template, group in groups if group]


def _with_system(chat: Chat, system: str) -> Chat:
    if any(message.role in ("system", "developer") for message in chat.messages):
        return chat
    return structs.replace(chat, messages=[Message("system", system), *chat.messages])


def _guarded_tokens(model: Model, texts: Mapping[str, str], labelling: Labelling) -> list[str]:
    known = [token.content for token in model.added_tokens]
    for token in labelling.keep_token:
        if token not in known:
            raise TokenmillError(
                f'--keep-token "{token}" is not a special token of this model',
                suggest(token, known) if len(known) < 30 else "Add it with --add-token.",
            )
    if labelling.control_text == "keep":
        return []
    # A token that was added and is no part of the chat format can only be meant for the data.
    in_format = "".join([*texts.values(), *model.named_tokens.values()])
    kept = {*labelling.keep_token, *(t for t in model.new_tokens if t not in in_format)}
    return [t.content for t in model.added_tokens if t.special and t.content not in kept]
