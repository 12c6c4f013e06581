"""Runs each job in a fork of a process that has imported a tool and loaded a tokenizer.

A job is a line of JSON on standard input. The answers are lines of JSON: the fork's process id,
whether the tool finished or refused, and then what it made, which is counted off the clock.
"""

import json
import os
import sys
import traceback
from collections.abc import Callable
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
        if fork := os.fork():
            if os.waitpid(fork, 0)[1]:
                sys.exit("the job crashed")
            continue
        say(os.getpid())
        try:
            made = prepare(Job(**json.loads(line)))
        except Exception as error:
            traceback.print_exc()
            say({"refusal": f"{type(error).__name__}: {error}"})
        else:
            say({"refusal": None})
            say(count(made))
        os._exit(0)
    os._exit(0)
