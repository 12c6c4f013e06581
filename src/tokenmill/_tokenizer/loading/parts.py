"""What the readers collect from a model's files, before `load_model` makes a `Model` of it."""

from msgspec import Struct, field

from tokenmill._base.concerns import Concern
from tokenmill._base.model import Architecture
from tokenmill._tokenizer.loading.definition.document import Document
from tokenmill._tokenizer.loading.files import Json


class ModelParts(Struct):
    document: Document
    named_tokens: dict[str, str] = {}
    templates: dict[str, str] = {}
    processor_template: str | None = None
    stop_ids: list[int] = []
    architecture: Architecture = field(default_factory=Architecture)
    tokenizer_config: Json = {}
    concerns: list[Concern] = []
    # If these two sentences are set, they are the refusal for chats, and no template is used.
    why_no_template: tuple[str, ...] = ()


def formatted_by_code(where: str) -> tuple[str, str]:
    return (
        f"the model formats its chats with Python code ({where}), which tokenmill cannot follow",
        "Give --template a Jinja port of that code. Servers such as llama.cpp and vLLM, and TRL, "
        "publish ports.",
    )


def concern(code: str, message: str) -> Concern:
    """Return a warning about the model as a whole."""
    return Concern(code, message, unit="model")
