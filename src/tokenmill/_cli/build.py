"""`tokenmill build`."""

import sys
import time
from typing import Any

import click

from tokenmill._cli.options import SectionedCommand, given_settings, sections
from tokenmill._views.terminal import Terminal

_OUTPUT = click.Option(["-o", "--output"], required=True, metavar="DIR", help="The folder to make.")


@click.command(cls=SectionedCommand, sections=sections(_OUTPUT), short_help="Build a dataset.")
@click.argument("data", nargs=-1)
def build(
    data: tuple[str, ...], output: str, recipe: str | None, as_json: bool, **options: Any
) -> None:
    """Build a dataset from DATA: files, folders, globs, URLs, Hub ids, or - for standard input.

    \b
    tokenmill build chats.jsonl --model Qwen/Qwen3-8B --max-length 4096 --pack -o out
    """
    from tokenmill._api.build import build as build_dataset
    from tokenmill._views.summary import summary, trainer_lines, warning_lines

    started = time.monotonic()
    results, messages = Terminal(sys.stdout), Terminal(sys.stderr)
    try:
        report = build_dataset(
            data or None,
            output=output,
            recipe=recipe,
            progress=messages.is_interactive,
            **given_settings(options),
        )
    except KeyboardInterrupt:
        raise click.Abort("Stopped. The same command resumes.") from None
    if as_json:
        messages.print(*warning_lines(report.warnings, messages))
        sys.stdout.buffer.write(report.to_json().encode())
        return
    seconds = time.monotonic() - started
    results.print(*summary(report, output, seconds, report._blocks, report._blocks_reused, results))
    messages.print(*warning_lines(report.warnings, messages))
    results.print(*trainer_lines(report, results), wraps=False)
