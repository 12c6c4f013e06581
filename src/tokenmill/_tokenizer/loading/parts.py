"""A model as its source gives it, before the user's own tokens."""

from dataclasses import dataclass, field

from tokenmill._base.concerns import Concern
from tokenmill._tokenizer.loading.definition.document import Document
from tokenmill._tokenizer.loading.files import Json


@dataclass
class Draft:
    document: Document
    named_tokens: dict[str, str] = field(default_factory=dict)
    templates: dict[str, str] = field(default_factory=dict)
    stop_ids: list[int] = field(default_factory=list)
    tokenizer_config: Json = field(default_factory=dict)
    concerns: list[Concern] = field(default_factory=list)


def concern(code: str, message: str) -> Concern:
    return Concern(code, message, unit="model")
