"""Checks that a template's markers are tokens of the model that it is used with."""

import re
import shlex

from tokenmill._base.concerns import Concern
from tokenmill._base.errors import TokenmillError
from tokenmill._base.model import Model
from tokenmill._labelling.templates.choice import built_in_names
from tokenmill._labelling.templates.compiled import CompiledTemplate
from tokenmill._labelling.templates.probing import ANSWER, QUESTION, probe

# [INST] and <think> are ordinary text to many models, but these forms are meant as tokens.
_MEANT_AS_TOKEN = re.compile(r"<[|｜_][^<>\s]+>|<[^<>\s]+[|｜]>|<\w+_of_\w+>")


def check_markers(template: CompiledTemplate, model: Model, choice: str | None) -> list[Concern]:
    """A built-in template is refused, since it is ours. Any other may be meant as it is."""
    grammar = template.grammar
    if not model.stop_tokens and "eos_token" in template.source.text and grammar.is_open_ended:
        raise TokenmillError(
            "the chat template ends answers with the EOS token, and the model has none",
            "Name one with --eos-token, and add it with --add-token if it is new.",
        )
    # A model was trained on its own template's markers, whether they are tokens or not.
    own = choice is None or choice in model.templates
    text = (
        grammar.last_closing if own else probe(template.source, template.dialect, QUESTION, ANSWER)
    )
    missing = [m for m in dict.fromkeys(_MEANT_AS_TOKEN.findall(text)) if model.token_id(m) is None]
    if not missing:
        return []
    cause = f"the template's markers {', '.join(missing)} are not tokens of this vocabulary"
    options = " ".join(f"--add-token {shlex.quote(marker)}" for marker in missing)
    if not own and choice in built_in_names():
        raise TokenmillError(cause, f"Add them: {options}")
    message = f"{cause}, so they are encoded as ordinary text. To add them: {options}"
    return [Concern("markers_not_tokens", message, "template")]
