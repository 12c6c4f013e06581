"""`tokenmill export`."""

import sys
import time
from typing import Any

import click

from tokenmill._cli.options import AS_JSON, RECIPE, SectionedCommand, given_settings, options_for
from tokenmill._config.exporting import OF_CHATS, OF_CLEANING
from tokenmill._config.option import names_of
from tokenmill._config.reading import Reading
from tokenmill._config.settings import Running
from tokenmill._views.terminal import Terminal

_OUTPUT = click.Option(
    ["-o", "--output"], required=True, metavar="FILE", help="The .jsonl or .parquet file to make."
)
_SECTIONS = {
    "Everyday": [_OUTPUT, *options_for(["validation"]), RECIPE],
    "Reading": options_for([*names_of(Reading), "max_invalid"]),
    "Chats": options_for(OF_CHATS),
    "Cleaning and writing": options_for(OF_CLEANING),
    "Running": [*options_for([*names_of(Running), "strict"]), AS_JSON],
}


@click.command(cls=SectionedCommand, sections=_SECTIONS, short_help="Write cleaned chats as text.")
@click.argument("data", nargs=-1)
def export(
    data: tuple[str, ...], output: str, recipe: str | None, as_json: bool, **options: Any
) -> None:
    """Write the cleaned chats of DATA in OpenAI's fine-tuning form. It needs no model.

    \b
    tokenmill export runs/ --where "reward == 1" -o chats.jsonl
    """
    from tokenmill._api.export import export as export_rows
    from tokenmill._pipeline.write.exported import ExportFiles
    from tokenmill._views.summary import export_summary, warning_lines

    started = time.monotonic()
    results, messages = Terminal(sys.stdout), Terminal(sys.stderr)
    shows_progress, settings = messages.is_interactive, given_settings(options)
    report = export_rows(
        data or None, output=output, recipe=recipe, progress=shows_progress, **settings
    )
    if as_json:
        sys.stdout.buffer.write(report.to_json().encode())
    else:
        files, seconds = ExportFiles.named(output), time.monotonic() - started
        results.print(*export_summary(report, files.splits, files.report, seconds, results))
    messages.print(*warning_lines(report.warnings, messages))
