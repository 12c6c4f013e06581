"""What a payload holds beside its messages, or lacks."""

from typing import Any

from msgspec import Struct

from tokenmill._base.concerns import MISSING_CONTEXT, Concern
from tokenmill._input.shapes.shape import Row

# An answer with this key follows something that cannot be shown, which the value names.
MISSING = MISSING_CONTEXT.code


class Aside(Struct):
    # The user is warned of these details, which have no place in a chat.
    left_out: set[str] = set()
    # This is the first thing that the model saw or wrote and that cannot be shown.
    missing: str | None = None
    # Some payloads define tools among their messages.
    tools: list[Any] = []

    def miss(self, what: str) -> None:
        self.missing = self.missing or what

    def marked(self, message: Any) -> Any:
        if self.missing and isinstance(message, dict) and message.get("role") == "assistant":
            return {MISSING: self.missing, **message}
        return message

    def warnings(self) -> list[Concern]:
        advice = "was left out. Check that the answers make sense without it."
        return [Concern("left_out", f"{what} {advice}") for what in sorted(self.left_out)]


def take_aside(aside: Aside, row: Row) -> None:
    for concern in aside.warnings():
        row.warn(concern)
    row.missing = row.missing or aside.missing
    if aside.tools:
        row.added_tools += tuple(aside.tools)
