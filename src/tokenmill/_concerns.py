"""Things that a user should know about rows that were kept. The report counts them as warnings."""

from typing import NamedTuple


class Concern(NamedTuple):
    code: str
    # Follows a count and its unit: "12 rows" + ": " + message. Ends with the remedy.
    message: str
    unit: str = "row"
