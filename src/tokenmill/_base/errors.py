"""The errors that a user can cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class TokenmillError(Exception):
    """The data, model or settings were refused.

    The first line gives the place and the cause; the remedy, if there is one, follows it.
    """

    __module__ = "tokenmill"

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return "\n  ".join([self.cause, *self.remedy.splitlines()])


class UsageError(TokenmillError):
    """A setting is unknown, has a wrong value or contradicts another."""


class Interrupted(TokenmillError):
    """A build stopped for an outside reason, such as a full disk. The same command resumes it."""


class RowError(TokenmillError):
    """One row cannot be used. A build records it, with its file and line, and goes on."""

    def __init__(self, cause: str, remedy: str = "", reason: str = "invalid") -> None:
        super().__init__(cause, remedy)
        self.reason = reason

    @property
    def detail(self) -> str:
        return f"{self.cause.rstrip('.')}. {self.remedy}" if self.remedy else self.cause


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a remedy for an unknown name: the nearest known one, or else all of them."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else f"Known: {', '.join(names)}."


def check_format_version(place: object, found: object, newest: int) -> None:
    """Refuse what a later tokenmill stored. Every format of ours has a version."""
    if type(found) is not int or found < 1:
        raise TokenmillError(
            f"{place}: format_version cannot be {found!r}", f"This tokenmill writes {newest}."
        )
    if found > newest:
        raise TokenmillError(
            f"{place} has format version {found}, and this tokenmill reads up to {newest}",
            "A later tokenmill wrote it. Upgrade tokenmill.",
        )
