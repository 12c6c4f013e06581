"""What a build is asked to do, with its files found and its model loaded."""

from collections.abc import Callable

from msgspec import Struct

from tokenmill._base.model import Model
from tokenmill._config.recipe import Recipe
from tokenmill._config.settings import Running
from tokenmill._pipeline.sources import SourceFile
from tokenmill._tokenizer.encoding import Encoder

# This begins a stage with a name and a total, and returns what to call with each amount done.
Progress = Callable[[str, int | None], Callable[[int], None]]


class Goal(Struct, frozen=True):
    output: str
    # A check writes no dataset. Its `output` only appears in the printed trainer settings.
    is_check: bool = False
    # This is the most rows to read of each source.
    sample: int | None = None


class Request(Struct, frozen=True):
    recipe: Recipe
    running: Running
    goal: Goal
    progress: Progress
    files: list[SourceFile]
    # An export has neither.
    model: Model | None
    encoder: Encoder | None
