"""`tokenmill.build`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenmill._api.report import Report, enforce_strict, readable_report
from tokenmill._base.errors import UsageError
from tokenmill._config.recipe import RecipeOrPath, resolve
from tokenmill._views.progress import progress_bars

if TYPE_CHECKING:
    from tokenmill._pipeline.report.finish import FinishedBuild


def build(
    data: Any = None,
    *,
    output: str | os.PathLike[str],
    recipe: RecipeOrPath | None = None,
    progress: bool = False,
    **settings: Any,
) -> Report:
    """Build a dataset in the folder `output`, and return its report.

    `data` is a file, folder, glob, URL or Hub id, a list of those, or rows: dicts, an Arrow table
    or a `datasets.Dataset`. The settings are the command's options with underscores, as in
    `max_length=4096`. Data and settings override the `recipe`.
    """
    from tokenmill._pipeline.request import Goal
    from tokenmill._pipeline.run import run

    resolved, running = resolve(data, recipe, settings)
    if not isinstance(output, str | os.PathLike) or not os.fspath(output):
        raise UsageError("there is no output folder", "Name one, as in: -o out")

    def conclude(finished: "FinishedBuild", unfinished: Path) -> Report:
        report = readable_report(finished, os.fspath(output))
        if resolved.strict:
            enforce_strict(report, "build")
        (unfinished / "report.html").write_bytes(report.to_html().encode())
        return report

    with progress_bars(shown=progress) as begin:
        return run(resolved, running, Goal(os.fspath(output)), begin, conclude)
