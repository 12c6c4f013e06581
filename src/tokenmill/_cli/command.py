"""The `tokenmill` command, and how its errors become messages and exit statuses."""

import sys

import click

from tokenmill import __version__
from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._cli.build import build
from tokenmill._cli.check import check
from tokenmill._cli.checksum import checksum
from tokenmill._cli.export import export
from tokenmill._cli.prune import prune
from tokenmill._cli.show import show
from tokenmill._cli.template import template
from tokenmill._cli.tools import tools
from tokenmill._cli.view import view
from tokenmill._views.terminal import Terminal


@click.group(
    commands=[build, check, export, show, view, template, tools, checksum, prune],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="tokenmill")
def tokenmill() -> None:
    """Turn fine-tuning data into the token ids, labels and packed rows that a trainer reads."""


def run_command() -> int:
    """Runs the command in `sys.argv`, and returns its exit status."""
    errors = Terminal(sys.stderr)
    try:
        return int(tokenmill.main(prog_name="tokenmill", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort as stop:
        errors.print(str(stop) or "Stopped.")
        return 130
    except MemoryError:
        errors.print(f"{errors.styled('error:', 'red')} out of memory", "  Use fewer --workers.")
        return 1
    except TokenmillError as error:
        errors.print(f"{errors.styled('error:', 'red')} {errors.styled(str(error))}")
        return 2 if isinstance(error, UsageError) else 1
