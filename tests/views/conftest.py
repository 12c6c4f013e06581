import sys

import pytest

from support.command import command  # noqa: F401


@pytest.fixture
def on_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda stream: stream is sys.stdout)
