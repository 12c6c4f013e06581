"""A model's tokenizer, chat templates and stop tokens, as plain data for any worker."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tokenmill._base.concerns import Concern


class AddedToken(NamedTuple):
    """An item of tokenizer.json's `added_tokens`: text that is matched whole, before splitting."""

    id: int
    content: str
    special: bool
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool = False
    single_word: bool = False


class Architecture(NamedTuple):
    """What config.json says of the network. A tokenizer on its own says nothing."""

    # The model's type, then that of its language model if it is one part of several.
    model_types: tuple[str, ...] = ()
    layer_types: tuple[str, ...] = ()
    # These of its settings for attention and routing are on.
    settings: tuple[str, ...] = ()


def architecture_of(config: Mapping[str, Any]) -> Architecture:
    parts = [part for part in (config, config.get("text_config")) if isinstance(part, dict)]
    listed = [part["layer_types"] for part in parts if isinstance(part.get("layer_types"), list)]
    names = ("attn_logit_softcapping", "attention_chunk_size", "output_router_logits")
    settings = [name for name in names if any(part.get(name) for part in parts)]
    if any(part.get("use_bidirectional_attention") in (True, "all") for part in parts):
        settings.append("use_bidirectional_attention")
    ropes = str([part.get(key) for part in parts for key in ("rope_scaling", "rope_parameters")])
    if "'dynamic'" in ropes or "'longrope'" in ropes:
        settings.append("rope_by_length")
    return Architecture(
        model_types=tuple(str(part["model_type"]) for part in parts if "model_type" in part),
        layer_types=tuple(sorted({str(layer) for layers in listed for layer in layers})),
        settings=tuple(settings),
    )


@dataclass(frozen=True, slots=True)
class Model:
    # What a recipe stores to load the same model again: an absolute path, or "name@commit".
    name: str
    # A tokenizer.json that encodes as `AutoTokenizer` does, with no truncation or padding.
    tokenizer_json: bytes = field(repr=False)
    added_tokens: tuple[AddedToken, ...] = field(repr=False)
    # The variables that transformers gives a template: bos_token, eos_token, pad_token, ...
    named_tokens: dict[str, str]
    # The chat templates by name. A single one is named "default". Empty for a base model.
    templates: dict[str, str] = field(repr=False)
    # The tokens that end generation: the EOS, then those in generation_config.json.
    stop_tokens: tuple[str, ...]
    # The ids, such as BOS, that `add_special_tokens=True` puts before and after a text.
    prefix_ids: tuple[int, ...]
    suffix_ids: tuple[int, ...]
    # One more than the largest id.
    vocabulary_size: int
    # The tokens that `add_token` put into the vocabulary.
    new_tokens: tuple[str, ...] = ()
    # Warnings about what had to be assumed in loading the model.
    concerns: tuple[Concern, ...] = ()
    # A JSON object of settings, such as padding_side, to copy into the output's tokenizer.
    carried_settings: str = field(default="{}", repr=False)
    # The template that AutoProcessor uses for chats with images, if it is not the default one.
    processor_template: str | None = field(default=None, repr=False)
    # Whether transformers' `apply_chat_template` encodes control tokens in the data as plain text.
    sanitize_control_tokens: bool = False
    # The added tokens that are control tokens, besides the special ones. With None, they are
    # those that the chat template contains, except whitespace.
    chat_control_tokens: tuple[str, ...] | None = None
    architecture: Architecture = field(default_factory=Architecture)
    # The stop ids in the model's own config files, which a checkpoint inherits.
    configured_stop_ids: tuple[int, ...] = ()
    # If the model has a chat format that is not a template, these are the cause and the remedy.
    why_no_template: tuple[str, ...] = ()

    def token_id(self, content: str | None) -> int | None:
        """The id of an added token. Named tokens and stop tokens are always added tokens."""
        return next((token.id for token in self.added_tokens if token.content == content), None)
