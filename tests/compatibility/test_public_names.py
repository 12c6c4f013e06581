"""A program that works today keeps working: what is public is only ever added to."""

import os
from pathlib import Path

import pytest
from compatibility.public_surface import public_surface

PINNED = Path(__file__).parent / "public_names.txt"


@pytest.fixture(scope="module")
def now():
    return public_surface()


def pinned():
    return set(PINNED.read_text(encoding="utf-8").splitlines())


def test_nothing_public_was_removed_renamed_or_given_another_default(now):
    gone = "\n".join(sorted(pinned() - now))
    assert not gone, f"Users' programs may rely on these. Keep them working:\n{gone}"


def test_nothing_became_public_by_accident(now):
    if os.environ.get("UPDATE_DOCS"):
        PINNED.write_text("".join(f"{fact}\n" for fact in sorted(pinned() | now)), encoding="utf-8")
    new = "\n".join(sorted(now - pinned()))
    assert not new, f"If these are to be kept for good, pin them with make docs:\n{new}"
