"""`tokenmill build`."""

import sys
import time
from typing import Any

import click

from tokenmill import _build
from tokenmill._cli.options import SectionedCommand, given_settings, options_for
from tokenmill._labelling import Labelling
from tokenmill._option import names_of
from tokenmill._reading import Reading
from tokenmill._settings import Running
from tokenmill._views.summary import summary, trainer_lines, warning_lines
from tokenmill._views.terminal import Terminal

_SECTIONS = {
    "Everyday": [
        click.Option(["-o", "--output"], required=True, metavar="DIR", help="The folder to make."),
        *options_for(["model", "max_length", "pack", "overflow", "trainer", "validation"]),
        click.Option(["--recipe"], metavar="FILE", help="Sources and settings, as YAML or JSON."),
    ],
    "Reading": options_for([*names_of(Reading), "max_invalid"]),
    "Templates and labels": options_for([*names_of(Labelling), "add_token", "eos_token"]),
    "Cleaning and writing": options_for(["dedupe", "exclude", "shuffle", "seed", "pad", "format"]),
    "Running": [
        *options_for([*names_of(Running), "verify", "strict"]),
        click.Option(["--json", "as_json"], is_flag=True, help="Print the report as JSON alone."),
    ],
}


@click.command(cls=SectionedCommand, sections=_SECTIONS, short_help="Build a dataset.")
@click.argument("data", nargs=-1)
def build(
    data: tuple[str, ...], output: str, recipe: str | None, as_json: bool, **options: Any
) -> None:
    """Build a dataset from DATA: files, folders, globs, URLs, or - for standard input.

    \b
    tokenmill build chats.jsonl --model Qwen/Qwen3-8B --max-length 4096 --pack -o out
    """
    started = time.monotonic()
    results, messages = Terminal(sys.stdout), Terminal(sys.stderr)
    report = _build.build(
        data or None,
        output=output,
        recipe=recipe,
        progress=messages.is_interactive,
        **given_settings(options),
    )
    if as_json:
        messages.print(*warning_lines(report, messages))
        sys.stdout.buffer.write(report.to_json().encode())
        return
    results.print(*summary(report, output, time.monotonic() - started, results))
    messages.print(*warning_lines(report, messages))
    results.print(*trainer_lines(report, results))
