"""`tokenmill check`."""

import sys
import time
from typing import Any

import click

from tokenmill._cli.options import SectionedCommand, given_settings, sections
from tokenmill._views.terminal import Terminal

_OWN = [
    click.Option(
        ["--sample"],
        type=click.IntRange(min=1),
        metavar="N",
        help="Read only the first N rows of each source.",
    ),
    click.Option(["--report"], metavar="FILE", help="Write the report as an HTML page too."),
    click.Option(
        ["--built"], metavar="DIR", help="Audit tokenized data from any tool, in place of DATA."
    ),
    # Accepted so that any `build` command still runs with `check` in its place.
    click.Option(["-o", "--output"], hidden=True),
]


@click.command(
    cls=SectionedCommand, sections=sections(*_OWN), short_help="See what a build would train on."
)
@click.argument("data", nargs=-1)
def check(
    data: tuple[str, ...],
    built: str | None,
    recipe: str | None,
    sample: int | None,
    report: str | None,
    output: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show what a build of DATA would train on, without writing a dataset.

    \b
    tokenmill check chats.jsonl --model Qwen/Qwen3-8B --max-length 4096
    tokenmill check --built tokenized/ --model Qwen/Qwen3-8B
    """
    from tokenmill._api.check import examine
    from tokenmill._api.report import Report, enforce_strict
    from tokenmill._views.audit import audit_lines
    from tokenmill._views.check import check_lines
    from tokenmill._views.summary import warning_lines

    started = time.monotonic()
    results, messages = Terminal(sys.stdout), Terminal(sys.stderr)
    settings = given_settings(options)
    result, is_strict = examine(
        data or None, built, recipe, sample, report, output, messages.is_interactive, settings
    )
    seconds = time.monotonic() - started
    if as_json:
        sys.stdout.buffer.write(result.to_json().encode())
        sys.stdout.buffer.flush()
    elif isinstance(result, Report):
        results.print(*check_lines(result, result._passages, seconds, results), "")
    else:
        results.print(*audit_lines(result, seconds, results), "")
    messages.print(*warning_lines(result.warnings, messages))
    if report:
        messages.print(messages.styled(f"Wrote {report}"))
    if is_strict:
        enforce_strict(result, "check", lists=False)
