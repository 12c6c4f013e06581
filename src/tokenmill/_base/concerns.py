"""Things that a user should know about rows that were kept. The report counts them."""

from typing import NamedTuple


class Concern(NamedTuple):
    code: str
    # The message follows a count, as in "12 rows: MESSAGE". Its first sentence says what is wrong,
    # and the rest is the remedy. A concern with no message is counted, but is no warning.
    message: str
    unit: str = "row"


# Our ids may depart in these ways from those of the template rendered whole.
CONTROL_TEXT = Concern("control_text", "")
STOP_TOKEN_ADDED = Concern("stop_token_added", "")
HISTORY_SPLIT = Concern("history_split", "")
REASONING_RESTORED = Concern("reasoning_restored", "")
DEPARTURES = (CONTROL_TEXT, STOP_TOKEN_ADDED, HISTORY_SPLIT, REASONING_RESTORED)

# An answer with one of these faults is shown but not trained, unless --allow names the code.
EMPTY_ANSWER = Concern("empty_answer", "")
LOOPING_ANSWER = Concern("looping_answer", "")
CUT_OFF_ANSWER = Concern("cut_off_answer", "")
ERROR_VALUE = Concern("error_value", "")
REFUSED_CALL = Concern("refused_call", "")
HARNESS_TEXT = Concern("harness_text", "")
BAD_ANSWERS = (
    *(EMPTY_ANSWER, LOOPING_ANSWER, CUT_OFF_ANSWER),
    *(ERROR_VALUE, REFUSED_CALL, HARNESS_TEXT),
)

# Only the user can tell whether these faults matter, so they are warnings.
UNDECLARED_TOOL = Concern(
    "undeclared_tool",
    "an answer calls a tool that the chat does not declare, so the model learns to invent tools. "
    "Add the definition, or use --drop undeclared_tool or --allow undeclared_tool.",
)
MISSING_ARGUMENT = Concern(
    "missing_argument",
    "a call lacks an argument that its tool requires. Correct the call or the definition, "
    "or use --drop missing_argument or --allow missing_argument.",
)
MISSING_RESULT = Concern(
    "missing_result",
    "a call has no result and the chat goes on, so the model learns to answer without one. "
    "Add the result, or use --drop missing_result or --allow missing_result.",
)
FOREIGN_MARKERS = Concern(
    "foreign_markers",
    "the text has another model's turn markers, which are ordinary text to this one. "
    "Remove them, or use --drop foreign_markers or --allow foreign_markers.",
)
CONTENT_FAULTS = (*BAD_ANSWERS, UNDECLARED_TOOL, MISSING_ARGUMENT, MISSING_RESULT, FOREIGN_MARKERS)
