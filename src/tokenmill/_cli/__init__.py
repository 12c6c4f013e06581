"""The command line. This module imports almost nothing, so that Ctrl-C is caught from the start."""

import sys


def main() -> None:
    signals: list[int] = []
    try:
        _set_up_process(signals)
        from tokenmill._cli.command import run_command

        status = run_command()
    except BaseException as error:
        # An extension that is interrupted while it loads raises an ImportError, or some other.
        if not signals and not isinstance(error, KeyboardInterrupt):
            raise
        sys.stderr.write("Stopped.\n")
        status = 130
    import gc

    # Skip the last garbage collection, which would only delay the exit.
    gc.freeze()
    sys.exit(status)


def _set_up_process(signals: list[int]) -> None:
    """Each Ctrl-C or SIGTERM is added to `signals`, and raises KeyboardInterrupt."""
    import gc
    import os
    import signal

    def stop(number: int, _: object) -> None:
        signals.append(number)
        raise KeyboardInterrupt

    def on_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
        """Python ignores an exception in a finaliser, and every import runs some. Try again."""
        if unraisable.exc_type is KeyboardInterrupt:
            from threading import Timer

            Timer(0.01, signal.raise_signal, signals[-1:]).start()
        else:
            sys.__unraisablehook__(unraisable)

    # SIGTERM too stops the workers, and keeps the finished blocks for the next run.
    signal.signal(signal.SIGTERM, stop)
    # A shell's background job is meant to ignore Ctrl-C.
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, stop)
    sys.unraisablehook = on_unraisable
    # We multiply no matrices, and OpenBLAS takes time to start its threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Threads that take turns at the interpreter on different cores empty each other's caches. Ours
    # give it up often enough by themselves.
    sys.setswitchinterval(0.05)
    # Parsed rows hold no reference cycles, and looking for them would cost a tenth of a build.
    gc.set_threshold(200_000, 20, 20)
