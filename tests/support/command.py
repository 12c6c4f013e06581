"""A fixture that runs the command without starting a process."""

import sys
from typing import NamedTuple

import pytest

from tokenmill._cli.command import run_command


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `tokenmill` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["tokenmill", *map(str, arguments)])
        return Ran(run_command(), *capsys.readouterr())

    return run
