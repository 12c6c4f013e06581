"""What the readers collect from a model's files, before `load_model` makes a `Model` of it."""

from dataclasses import dataclass, field

from tokenmill._base.concerns import Concern
from tokenmill._base.model import Architecture
from tokenmill._tokenizer.loading.definition.document import Document
from tokenmill._tokenizer.loading.files import Json


@dataclass
class ModelParts:
    document: Document
    named_tokens: dict[str, str] = field(default_factory=dict)
    templates: dict[str, str] = field(default_factory=dict)
    processor_template: str | None = None
    stop_ids: list[int] = field(default_factory=list)
    architecture: Architecture = field(default_factory=Architecture)
    tokenizer_config: Json = field(default_factory=dict)
    concerns: list[Concern] = field(default_factory=list)


def concern(code: str, message: str) -> Concern:
    """A warning about the model as a whole."""
    return Concern(code, message, unit="model")
