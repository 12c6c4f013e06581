"""The arguments of `build` and `check`, as a recipe and a way to run it."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tokenmill._option import make, names_of, refuse_unknown
from tokenmill._recipe import Recipe
from tokenmill._settings import Running

RecipeOrPath = Recipe | str | os.PathLike[str]


def resolve(
    data: Any, recipe: RecipeOrPath | None, settings: Mapping[str, Any]
) -> tuple[Recipe, Running]:
    refuse_unknown(settings, names_of(Recipe, Running))
    running = make(Running, settings)
    overrides = {key: value for key, value in settings.items() if key not in names_of(Running)}
    if data is not None:
        overrides["sources"] = list(data) if _is_list_of_paths(data) else [{"path": data}]
    if not isinstance(recipe, Recipe):
        recipe = Recipe() if recipe is None else Recipe.load(recipe)
    return recipe._override(overrides), running


def stages(
    shown: bool,
) -> AbstractContextManager[Callable[[str, int | None], Callable[[int], None]]]:
    if not shown:
        return nullcontext(lambda *_: lambda _: None)
    from tokenmill._views.progress import progress_bars

    return progress_bars()


def _is_list_of_paths(data: Any) -> bool:
    is_list = isinstance(data, Sequence) and not isinstance(data, str) and len(data) > 0
    return is_list and all(isinstance(item, str | os.PathLike) for item in data)
