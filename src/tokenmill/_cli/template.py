"""`tokenmill template`."""

import sys
from typing import Any

import click

from tokenmill._cli.options import SectionedCommand, given_settings, options_for
from tokenmill._views.terminal import Terminal

_SETTINGS = ["model", "template", "template_arg", "system", "train_on", "history", "date"]
_OPTIONS = [
    *options_for([*_SETTINGS, "add_token", "eos_token", "trust_remote_code"]),
    click.Option(["--json", "as_json"], is_flag=True, help="Print only the findings, as JSON."),
]


@click.command(cls=SectionedCommand, sections={"Options": _OPTIONS})
def template(as_json: bool, **options: Any) -> None:
    """Show what a model's chat template trains, and its quirks."""
    from tokenmill._base.json_text import indented_json
    from tokenmill._inspect.survey import survey
    from tokenmill._views.survey import survey_lines

    findings = survey(**given_settings(options))
    if as_json:
        sys.stdout.buffer.write(indented_json(findings).encode())
    else:
        terminal = Terminal(sys.stdout)
        terminal.print(*survey_lines(findings, terminal))
