"""Runs each job in a fork of a process that has imported a tool and loaded a tokenizer.

A job is a line of JSON on standard input. It is answered with three lines of JSON: the fork's
process id, whether the tool finished or refused, and what it made. The clock stops at the second.
"""

import json
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

Job = SimpleNamespace


def serve(prepare: Callable[[Job], Any], count: Callable[[Any], dict[str, int]]) -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def say(answer: Any) -> None:
        print(json.dumps(answer), file=answers, flush=True)

    say("ready")
    for line in sys.stdin:
        job = Job(**json.loads(line))
        if fork := os.fork():
            try:
                status = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
            finally:
                # End the fork and its workers, even if this process was interrupted.
                with suppress(ProcessLookupError):
                    os.killpg(fork, signal.SIGKILL)
            if status:
                sys.exit(f"the job ended with status {status}")
            continue
        os.setpgid(0, 0)
        say(os.getpid())
        try:
            made = prepare(job)
        except Exception as error:
            traceback.print_exc()
            say({"refusal": f"{type(error).__name__}: {error}"})
        else:
            say({})
            say(count(made))
        os._exit(0)
    os._exit(0)
