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

# Faults in what a row says. They are advice, and --drop takes their codes.
EMPTY_ANSWER = Concern(
    "empty_answer",
    "an answer is empty, so the model learns to say nothing. "
    "Fill it in, or leave such rows out with --drop empty_answer.",
)
LOOPING_ANSWER = Concern(
    "looping_answer",
    "an answer repeats one passage over and over, so the model learns to loop. "
    "Leave such rows out with --drop looping_answer.",
)
CUT_OFF_ANSWER = Concern(
    "cut_off_answer",
    "an answer was cut short or never closes its reasoning, so the model learns to leave one "
    "unfinished. Leave such rows out with --drop cut_off_answer.",
)
ERROR_VALUE = Concern(
    "error_value",
    "an answer is a spreadsheet's error value. "
    "Correct its formula and export again, or leave such rows out with --drop error_value.",
)
UNDECLARED_TOOL = Concern(
    "undeclared_tool",
    "an answer calls a tool that the chat does not declare, so the model learns to invent tools. "
    "Add the definition, or leave such rows out with --drop undeclared_tool.",
)
MISSING_ARGUMENT = Concern(
    "missing_argument",
    "a call lacks an argument that its tool requires. Correct the call or the definition, "
    "or leave such rows out with --drop missing_argument.",
)
MISSING_RESULT = Concern(
    "missing_result",
    "a call has no result and the chat goes on, so the model learns to answer without one. "
    "Add the result, or leave such rows out with --drop missing_result.",
)
FOREIGN_MARKERS = Concern(
    "foreign_markers",
    "the text has another model's turn markers, which are ordinary text to this one. "
    "Remove them, or leave such rows out with --drop foreign_markers.",
)
CONTENT_FAULTS = (
    *(EMPTY_ANSWER, LOOPING_ANSWER, CUT_OFF_ANSWER, ERROR_VALUE),
    *(UNDECLARED_TOOL, MISSING_ARGUMENT, MISSING_RESULT, FOREIGN_MARKERS),
)
