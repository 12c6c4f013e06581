"""Runs a module as a command, with the exit statuses of `tokenmill` itself."""

import gc
import signal
import sys
from collections.abc import Callable

from tokenmill._errors import TokenmillError, UsageError
from tokenmill._views.terminal import Terminal


def exit_with(main: Callable[[], None]) -> None:
    # Parsed rows hold no cycles, so looking for some is wasted time.
    gc.set_threshold(200_000, 20, 20)
    # Ending as on Ctrl-C stops the workers and clears unfinished files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    errors = Terminal(sys.stderr)
    try:
        main()
    except KeyboardInterrupt:
        errors.print("Stopped.")
        sys.exit(130)
    except TokenmillError as error:
        errors.print(f"{errors.styled('error:', 'red')} {errors.styled(str(error))}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
