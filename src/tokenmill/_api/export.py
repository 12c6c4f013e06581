"""`tokenmill.export` and `tokenmill.read`."""

import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

import msgspec
from msgspec import structs

from tokenmill._api.report import enforce_strict
from tokenmill._base.errors import UsageError
from tokenmill._base.report import Report
from tokenmill._config.exporting import refuse_token_settings
from tokenmill._config.recipe import RecipeOrPath, resolve
from tokenmill._views.progress import progress_bars

if TYPE_CHECKING:
    from tokenmill._pipeline.write.exported import ExportedRows, Origin


class ExportReport(Report, kw_only=True):
    """A build's report, in which every figure about tokens is 0."""

    def to_dict(self) -> dict[str, Any]:
        figures: dict[str, Any] = msgspec.json.decode(self.rows_json())
        return figures

    def __repr__(self) -> str:
        names = ("rows_read", "rows_kept", "dropped")
        figures = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"<Report {figures}, warnings={[warning.code for warning in self.warnings]}>"


@contextmanager
def _exporting(
    data: Any,
    output: str | None,
    recipe: RecipeOrPath | None,
    progress: bool,
    settings: Mapping[str, Any],
) -> Iterator[tuple["ExportedRows", ExportReport]]:
    from tokenmill._pipeline.export import exporting
    from tokenmill._pipeline.write.exported import ExportFiles

    refuse_token_settings(settings)
    resolved, running = resolve(data, recipe, settings)
    files = None if output is None else ExportFiles.named(output)
    with (
        progress_bars(shown=progress) as begin,
        exporting(resolved, running, files, begin) as (rows, figures),
    ):
        if resolved.strict:
            enforce_strict(figures, "export")
        yield rows, ExportReport(**structs.asdict(figures))


def export(
    data: Any = None,
    *,
    output: str | os.PathLike[str],
    recipe: RecipeOrPath | None = None,
    progress: bool = False,
    **settings: Any,
) -> ExportReport:
    """Write the cleaned chats to a .jsonl or .parquet file, in OpenAI's fine-tuning form.

    The data and settings are those of `build`, without any that needs a model or tokens.
    """
    if not isinstance(output, str | os.PathLike):
        raise UsageError("there is no output file", "Name one, as in: -o chats.jsonl")
    with _exporting(data, os.fspath(output), recipe, progress, settings) as (_, report):
        return report


class Row(dict[str, Any]):
    """A row as `export` writes it. `origin` has its `source`, `file`, `line` and `split`."""

    origin: "Origin"


class Rows(Iterator[Row]):
    """The rows of `read`. `report` says what was left out, and has the warnings."""

    def __init__(self, reading: Generator[Any, None, None]) -> None:
        self._reading = reading
        self.report: ExportReport = next(reading)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        row: Row = next(self._reading)
        return row

    def close(self) -> None:
        """Remove the temporary files now, and not when this object is collected."""
        self._reading.close()


def read(data: Any = None, *, recipe: RecipeOrPath | None = None, **settings: Any) -> Rows:
    """Yield the rows that `export` would write, each with its `origin`.

    All the data is read first, into temporary files, since a later row may repeat an earlier one.
    """

    def reading() -> Generator[ExportReport | Row, None, None]:
        with _exporting(data, None, recipe, False, settings) as (rows, report):
            yield report
            for split in rows.plans:
                for line, origin in zip(rows.lines(split), rows.origins(split), strict=True):
                    row = Row(msgspec.json.decode(line))
                    row.origin = origin
                    yield row

    return Rows(reading())
