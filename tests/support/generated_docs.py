"""Pages that are made from the code. `make docs` writes them, and the tests keep them current."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def assert_current(name, text):
    page = ROOT / "docs" / name
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(text, encoding="utf-8")
    assert page.read_text(encoding="utf-8") == text, f"docs/{name} is out of date: run make docs"
