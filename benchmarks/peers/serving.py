"""Runs a trainer's job. It prints a line when that is done, and then the counts of the result."""

import json
import os
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

Job = SimpleNamespace


def serve(prepare: Callable[[Job], Any], count: Callable[[Any], dict[str, int]]) -> None:
    # The trainer's own messages must not be taken for ours.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    made = prepare(Job(**json.loads(sys.argv[1])))
    print("done", file=answers, flush=True)
    print(json.dumps(count(made)), file=answers, flush=True)
