"""`tokenmill tools`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from tokenmill._base.errors import TokenmillError
from tokenmill._base.wording import counted
from tokenmill._cli.options import SectionedCommand, given_settings, options_for
from tokenmill._config.option import names_of
from tokenmill._config.reading import Reading
from tokenmill._views.terminal import Terminal, one_line

_SECTIONS = {
    "Everyday": [
        click.Option(["-o", "--output"], metavar="FILE", help="The file to make. Default: print."),
        click.Option(["--overwrite"], is_flag=True, help="Replace that file if it exists."),
    ],
    "Reading": options_for(names_of(Reading)),
}


@click.command(
    cls=SectionedCommand, sections=_SECTIONS, short_help="Draft tool definitions from calls."
)
@click.argument("data", nargs=-1, required=True)
def tools(data: tuple[str, ...], output: str | None, overwrite: bool, **options: Any) -> None:
    """Draft a file for --tools from the calls in DATA, whose logs define no tools.

    It has each tool's name, its arguments' types, and which arguments every call gives.
    """
    from tokenmill._config.recipe import resolve
    from tokenmill._inspect.tool_drafts import chats_in, draft_tools

    drafts = draft_tools(chats_in(resolve(data, None, given_settings(options))[0]))
    if not drafts:
        raise TokenmillError(
            "the data has no tool calls", "See how it is read with tokenmill check."
        )
    text = json.dumps([draft.definition for draft in drafts], indent=2, ensure_ascii=False) + "\n"
    if output is None:
        sys.stdout.buffer.write(text.encode())
    else:
        try:
            with Path(output).open("wb" if overwrite else "xb") as file:
                file.write(text.encode())
        except FileExistsError:
            raise TokenmillError(f"{output} exists", "To replace it, add --overwrite.") from None
        except OSError as error:
            raise TokenmillError(f"{output}: {error.strerror}", "Check the path.") from None
    found = f"{counted(len(drafts), 'tool')} in {counted(sum(d.calls for d in drafts), 'call')}"
    advice = f"Write their descriptions, and then build with --tools {output or 'FILE'}."
    Terminal(sys.stderr).print(one_line(f"Found {found}. {advice}"))
