"""The settings that an export takes, which are those that need no tokens."""

from collections.abc import Iterable
from dataclasses import replace

from tokenmill._base.errors import UsageError
from tokenmill._config.option import flag, names_of
from tokenmill._config.reading import Reading
from tokenmill._config.recipe import Recipe
from tokenmill._config.settings import Redacting, Running

OF_CHATS = [
    *("system", "system_file", "train_on", "untrained", "no_reasoning", "no_images"),
    "max_tool_result",
]
OF_CLEANING = [
    *names_of(Redacting),
    *("dedupe", "near_dedupe", "near_threshold", "merge_prefixes", "exclude", "drop", "allow"),
    *("validation_by", "shuffle", "seed", "keep_column"),
]
_ALL = {
    *(*names_of(Reading, Running), *OF_CHATS, *OF_CLEANING),
    *("max_invalid", "validation", "strict", "sources", "mix"),
}


def refuse_token_settings(given: Iterable[str]) -> None:
    for name in given:
        if name in names_of(Recipe) and name not in _ALL:
            raise UsageError(
                f"{flag(name)} is about tokens, and an export has none",
                "Leave it out, and give it to the build of the exported rows.",
            )


def for_an_export(recipe: Recipe) -> Recipe:
    """A build's recipe serves for an export too, without its settings for tokens."""
    sources = [
        replace(source, settings={k: v for k, v in source.settings.items() if k in _ALL})
        for source in recipe.sources
    ]
    return Recipe(**{k: v for k, v in vars(recipe).items() if k in _ALL} | {"sources": sources})
