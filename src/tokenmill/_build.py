"""`tokenmill.build`."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from tokenmill._errors import UsageError
from tokenmill._option import make, names_of, refuse_unknown
from tokenmill._recipe import Recipe
from tokenmill._report import Report
from tokenmill._settings import Running


def build(
    data: Any = None,
    *,
    output: str | os.PathLike[str],
    recipe: Recipe | str | os.PathLike[str] | None = None,
    progress: bool = False,
    **settings: Any,
) -> Report:
    """Build a dataset in the folder `output`, and return its report.

    `data` is a file, folder, glob or URL, a list of those, or rows: dicts, an Arrow table or a
    `datasets.Dataset`. The settings are the command's options with underscores, as in
    `max_length=4096`. Data and settings override the `recipe`.
    """
    from tokenmill._engine.run import run

    refuse_unknown(settings, names_of(Recipe, Running))
    running = make(Running, settings)
    overrides = {key: value for key, value in settings.items() if key not in names_of(Running)}
    if data is not None:
        overrides["sources"] = list(data) if _is_list_of_paths(data) else [{"path": data}]
    if not isinstance(recipe, Recipe):
        recipe = Recipe() if recipe is None else Recipe.load(recipe)
    if not isinstance(output, str | os.PathLike) or not os.fspath(output):
        raise UsageError("there is no output folder", "Name one, as in: -o out")

    if progress:
        from tokenmill._views.progress import progress_bars
    with progress_bars() if progress else nullcontext(lambda *_: lambda _: None) as stages:
        return run(recipe.override(overrides), running, os.fspath(output), stages)


def _is_list_of_paths(data: Any) -> bool:
    is_list = isinstance(data, Sequence) and not isinstance(data, str) and len(data) > 0
    return is_list and all(isinstance(item, str | os.PathLike) for item in data)
