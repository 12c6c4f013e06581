"""The `tokenmill` command."""

import gc
import os
import signal
import sys

import click

from tokenmill import __version__
from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._cli.build import build
from tokenmill._cli.check import check
from tokenmill._cli.checksum import checksum
from tokenmill._cli.show import show
from tokenmill._cli.template import template
from tokenmill._views.terminal import Terminal


@click.group(
    commands=[build, check, show, template, checksum],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="tokenmill")
def tokenmill() -> None:
    """Turn fine-tuning data into the token ids, labels and packed rows that a trainer reads."""


def main() -> None:
    # No matrix is ever multiplied here, and starting a pool of threads for it takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Parsed rows hold no cycles, and looking for some would cost a tenth of the build.
    gc.set_threshold(200_000, 20, 20)
    # Ending as on Ctrl-C stops the workers and clears all but the finished blocks.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = _status()
    # Freeing the tokenizers piece by piece would only delay the exit.
    gc.freeze()
    sys.exit(status)


def _status() -> int:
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
