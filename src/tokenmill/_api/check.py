"""`tokenmill.check`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from tokenmill._api.report import Report, enforce_strict, readable_report
from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._config.option import checked
from tokenmill._config.recipe import RecipeOrPath, resolve
from tokenmill._config.settings import Count
from tokenmill._views.progress import progress_bars

if TYPE_CHECKING:
    from tokenmill._api.audit import Audit

PathLike = str | os.PathLike[str]
# Any iterable of rows will do: dicts or a `datasets.Dataset`.
Tokenized = PathLike | Iterable[Any]


@overload
def check(*, built: Tokenized, **settings: Any) -> "Audit": ...
@overload
def check(data: Any = None, *, built: None = None, **settings: Any) -> Report: ...
def check(
    data: Any = None,
    *,
    built: Tokenized | None = None,
    recipe: RecipeOrPath | None = None,
    sample: int | None = None,
    report: PathLike | None = None,
    output: PathLike | None = None,
    progress: bool = False,
    **settings: Any,
) -> "Report | Audit":
    """Run a build without writing a dataset, and return its report.

    The data and settings are those of `build`. `sample` reads only that many rows of each source,
    `report` is an HTML file to write, and `output` is only named in the trainer's settings.

    With `built` in place of data, audit what any tool has tokenized: a file, a folder or rows,
    with `input_ids` and `labels`. Each kind of fault is one of the result's `warnings`.
    """
    result, is_strict = examine(data, built, recipe, sample, report, output, progress, settings)
    if is_strict:
        enforce_strict(result, "check")
    return result


def examine(
    data: Any,
    built: Tokenized | None,
    recipe: RecipeOrPath | None,
    sample: int | None,
    report: PathLike | None,
    output: PathLike | None,
    progress: bool,
    settings: Mapping[str, Any],
) -> tuple["Report | Audit", bool]:
    """Do what `check` does, but never fail on a warning. Also returns whether `strict` is set."""
    sample = checked("sample", Count | None, sample)
    page = None if report is None else _page_path(checked("report", str, report))
    resolved, running = resolve(data, recipe, settings)
    result: Report | Audit
    with progress_bars(shown=progress) as begin:
        if built is None:
            from tokenmill._pipeline.request import Goal
            from tokenmill._pipeline.run import run

            goal = Goal(checked("output", str, output or "out"), is_check=True, sample=sample)
            result = run(resolved, running, goal, begin, lambda done, _: readable_report(done))
        elif data is None:
            from tokenmill._api.audit import audit

            result = audit(built, recipe, settings, sample, begin)
        else:
            raise UsageError(
                "--built audits tokenized data, so it takes no DATA", "Give one or the other."
            )
    if page:
        _write_page(page, result.to_html())
    return result, resolved.strict


def _page_path(name: str) -> Path:
    """Check --report before any work is done, so that a slip cannot overwrite a data file."""
    path = Path(name).expanduser()
    if path.is_dir() or (path.is_file() and path.suffix.lower() not in (".html", ".htm")):
        raise UsageError(
            f"--report would replace {path}, which is not an HTML file",
            "Name one, as in: --report report.html",
        )
    return path


def _write_page(path: Path, html: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(html.encode())
    except OSError as error:
        raise TokenmillError(
            f"{path} cannot be written: {error.strerror}", "Check the path and its permissions."
        ) from error
