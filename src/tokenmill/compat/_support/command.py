"""Runs a replacement as a command, with the exit statuses of `tokenmill` itself."""

import gc
import signal
import sys
from collections.abc import Callable

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._views.terminal import Terminal

# The replaced tools spell flags with underscores, and `load_model`'s errors use hyphens.
TRUST_FLAGS = ("--trust_remote_code", "--trust-remote-code")


def exit_with(main: Callable[[], None]) -> None:
    # Collect garbage rarely: parsed rows are many objects, and they hold no reference cycles.
    gc.set_threshold(200_000, 20, 20)
    # Treat SIGTERM as Ctrl-C, which stops the workers and removes unfinished files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    errors = Terminal(sys.stderr)
    try:
        main()
    except KeyboardInterrupt:
        errors.print("Stopped.")
        sys.exit(130)
    except MemoryError:
        errors.print(
            f"{errors.styled('error:', 'red')} out of memory", "  Ask for fewer or shorter rows."
        )
        sys.exit(1)
    except TokenmillError as error:
        errors.print(f"{errors.styled('error:', 'red')} {errors.styled(str(error))}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
