"""What a build needs to know of a model, as plain data that can be sent to any worker."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tokenmill._base.concerns import Concern


class AddedToken(NamedTuple):
    id: int
    content: str
    special: bool
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool = False
    single_word: bool = False


@dataclass(frozen=True, slots=True)
class Model:
    # What a recipe stores to load the same model again: an absolute path, or "name@commit".
    name: str
    # A tokenizer.json that encodes as `AutoTokenizer` does, with no truncation or padding.
    tokenizer_json: bytes = field(repr=False)
    added_tokens: tuple[AddedToken, ...] = field(repr=False)
    # The variables that transformers gives a template: bos_token, eos_token, pad_token, ...
    named_tokens: dict[str, str]
    # By name; a lone template is "default". Empty for a base model.
    templates: dict[str, str] = field(repr=False)
    # The tokens that the model's files say end generation: the EOS, then generation_config's.
    stop_tokens: tuple[str, ...]
    # What the tokenizer's usual encoding puts before and after a text.
    prefix_ids: tuple[int, ...]
    suffix_ids: tuple[int, ...]
    # One more than the largest id.
    vocabulary_size: int
    # The tokens that `add_token` put into the vocabulary.
    new_tokens: tuple[str, ...] = ()
    # What had to be assumed in loading. The unit of each is "model".
    concerns: tuple[Concern, ...] = ()
    # A JSON object of settings, such as padding_side, that the saved tokenizer passes on.
    carried_settings: str = field(default="{}", repr=False)

    def token_id(self, content: str | None) -> int | None:
        """The id of an added token. Named and stop tokens are always among them."""
        return next((token.id for token in self.added_tokens if token.content == content), None)
