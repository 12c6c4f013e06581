"""One chat template under one model, with all that probing has shown of it."""

import re
import shlex
from collections.abc import Sequence
from datetime import datetime

from msgspec import structs

from tokenmill._base.chat import Chat
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import TokenmillError
from tokenmill._base.model import Model
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.templates.choice import built_in_names
from tokenmill._labelling.templates.dialect import with_reasoning_apart
from tokenmill._labelling.templates.grammar import find_grammar, with_reasoning_wrapper
from tokenmill._labelling.templates.jinja import Jinja
from tokenmill._labelling.templates.markers import Markers
from tokenmill._labelling.templates.probing import ANSWER, OPEN_THINK, QUESTION, find_dialect, probe
from tokenmill._labelling.templates.switch import find_switch

# [INST] and <think> are ordinary text to many models, but these forms are meant as tokens.
_MEANT_AS_TOKEN = re.compile(r"<[|｜_][^<>\s]+>|<[^<>\s]+[|｜]>|<\w+_of_\w+>")


class ChatTemplate:
    """`guarded` are the special tokens that stay ordinary text where the data spells them."""

    def __init__(
        self, source: str, model: Model, labelling: Labelling, guarded: Sequence[str]
    ) -> None:
        variables = model.named_tokens | labelling.template_arg
        self.jinja = Jinja(source, variables, datetime.fromisoformat(labelling.date))
        self.markers = Markers(model.added_tokens)
        self.dialect = find_dialect(self.jinja, model.stop_tokens)
        self.grammar = find_grammar(self.jinja, self.dialect, self.markers, model.stop_tokens)
        self.switch = find_switch(self.jinja, self.dialect)
        if self.dialect.wants_call_reasoning_apart and not self.switch.is_off:
            self.grammar = with_reasoning_wrapper(self.grammar, self.jinja, self.dialect)
        if not probe(self.jinja, self.dialect, QUESTION, ANSWER):
            self.jinja.remedy = (
                "It refuses a plain chat too. Give it what it asks for with --template-arg, or "
                "choose another with --template."
            )
        self.spelt = sorted(set(self.markers.find_all(source)))
        kept = self.markers.tokens if labelling.control_text == "keep" else labelling.keep_token
        tokens = {m for m in self.spelt if m in self.markers.tokens and re.search(r"[^\w\s▁]", m)}
        # A token that ends a turn is guarded even if the tokenizer does not call it special.
        stops = tokens.intersection(self.grammar.history_stops).difference(kept, guarded)
        self.guarded = [*guarded, *sorted(stops)]
        # The markers of which we must know whether the data or the template wrote them.
        self.watched = sorted({*guarded, *self.grammar.history_stops})
        # A template may cut a text at any marker that it spells, as Qwen3's does at </think>.
        self.cuts = sorted({*self.watched, *self.spelt})
        # A tool's result holds whatever the tool found, so there no marker may become its token.
        self.guarded_in_results = sorted(tokens.difference(kept, self.watched))

    def prepare(self, chat: Chat) -> Chat:
        """Move inline reasoning to its own field, if the template needs that."""
        dialect, arguments = self.dialect, chat.template_args
        moves = dialect.wants_reasoning_apart or bool(self.grammar.reasoning_opening)
        if dialect.strips_reasoning and arguments and not moves:
            # A row's own enable_thinking may make the prompt open <think>.
            prompt = probe(self.jinja, dialect, QUESTION, prompt=True, arguments=arguments)
            moves = bool(OPEN_THINK.search(prompt))
        if not (moves or dialect.wants_call_reasoning_apart):
            return chat
        messages = [with_reasoning_apart(m) if moves or m.tool_calls else m for m in chat.messages]
        return structs.replace(chat, messages=messages)


def check_markers(template: ChatTemplate, model: Model, choice: str | None) -> list[Concern]:
    """Warn of markers that are not tokens of the model. A built-in template is refused instead."""
    grammar, jinja = template.grammar, template.jinja
    if not model.stop_tokens and "eos_token" in jinja.source and grammar.is_open_ended:
        raise TokenmillError(
            "the chat template ends answers with the EOS token, and the model has none",
            "Name one with --eos-token, and add it with --add-token if it is new.",
        )
    # A model was trained on its own template's markers, whether they are tokens or not.
    own = choice in (None, "processor", *model.templates)
    text = grammar.last_closing if own else probe(jinja, template.dialect, QUESTION, ANSWER)
    missing = [m for m in dict.fromkeys(_MEANT_AS_TOKEN.findall(text)) if model.token_id(m) is None]
    if not missing:
        return []
    cause = f"the template's markers {', '.join(missing)} are not tokens of this vocabulary"
    options = " ".join(f"--add-token {shlex.quote(marker)}" for marker in missing)
    if not own and choice in built_in_names():
        raise TokenmillError(cause, f"Add them: {options}")
    message = f"{cause}, so they are encoded as ordinary text. To add them: {options}"
    return [Concern("markers_not_tokens", message, "template")]
