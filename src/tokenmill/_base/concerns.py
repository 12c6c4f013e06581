"""Things that a user should know about rows that were kept. The report counts them."""

from typing import NamedTuple


class Concern(NamedTuple):
    code: str
    # It is printed after a count, as in "12 rows: MESSAGE", and ends with the remedy.
    # With no message, the concern is counted but is no warning.
    message: str
    unit: str = "row"


# The ways in which our ids may depart from those of the template rendered whole.
CONTROL_TEXT = Concern(
    "control_text",
    "the data spells a special token, which was encoded as ordinary text. "
    "To make it the token, use --keep-token TEXT or --control-text keep.",
)
STOP_TOKEN_ADDED = Concern("stop_token_added", "")
HISTORY_SPLIT = Concern("history_split", "")
REASONING_RESTORED = Concern("reasoning_restored", "")
DEPARTURES = (CONTROL_TEXT, STOP_TOKEN_ADDED, HISTORY_SPLIT, REASONING_RESTORED)
