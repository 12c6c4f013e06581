"""The Rust core, which is built from `core/`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, final

from jinja2 import nodes

# A kind of refusal, "raised", "runaway" or "left"; the message that it is about; and a text.
_Failure: TypeAlias = tuple[str, int, str]
# The fields of `Note` and of `RenderedSample`.
_Note: TypeAlias = tuple[Any, ...]
_Sample: TypeAlias = tuple[Any, ...]

class Unsupported(Exception):
    """Its message names a construct or a value that the core lacks."""

@final
class Template:
    def __new__(cls, tree: nodes.Template) -> Template: ...
    def render(
        self, variables: Mapping[str, Any], messages: list[Any], worlds: list[tuple[int, bool]]
    ) -> list[Any]:
        """For tests: what each number of messages renders, with or without a generation prompt."""

@final
class Encoder:
    def __new__(cls, tokenizer_json: bytes, escapes: bool = True) -> Encoder:
        """Raises ValueError, with the reason, for a tokenizer that the core does not support."""

    def encode(
        self, texts: list[str], spans: bytes, as_text: bytes
    ) -> tuple[bytearray, bytearray, bytearray, list[int]]:
        """The ids (uint32), trained flags, offsets (int64), and the declined texts' numbers."""

@final
class Labeller:
    """It takes a `ChatTemplate` and a `Labelling`, and each of its chats is a `Chat`."""

    def __new__(cls, compiled: Template, template: Any, labelling: Any) -> Labeller: ...
    def label(
        self, chats: list[Any], encoder: Encoder, limit: int | None, as_branches: bool
    ) -> tuple[
        list[bytearray], list[list[int]], list[tuple[int, _Note]], list[tuple[int, _Failure]]
    ]:
        """Return the arrays of `Tokens`, each sample's chat and the arrays of `Outline`. Then come
        the messages that each sample trains, and the notes and failures, each with its chat."""

    def render(
        self, chat: Any, answers: Sequence[int] | None
    ) -> tuple[tuple[list[_Sample], list[_Note]] | None, _Failure | None]: ...
    def prompt(self, chat: Any, encoder: Encoder) -> tuple[list[int] | None, _Failure | None]: ...
    def cancel(self) -> None:
        """Make every call under way, and every later one, raise KeyboardInterrupt."""

@final
class Search:
    def __new__(cls, pattern: str) -> Search: ...
    def starts(self, texts: list[bytes]) -> list[list[int]]:
        """Return where each match starts in each text, as `re.finditer` would."""

def minhashes(strings: list[str], counts: list[int]) -> tuple[bytearray, bytearray]: ...
