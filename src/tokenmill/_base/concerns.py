"""Things that a user should know about rows that were kept. The report counts them."""

from typing import NamedTuple


class Concern(NamedTuple):
    code: str
    # The message follows a count, as in "12 rows: MESSAGE". Its first sentence says what is wrong,
    # and the rest is the remedy. A concern with no message is counted, but is no warning.
    message: str
    unit: str = "row"


# A row's ids may depart from those of its template rendered whole. The summary words it so.
DEPARTURES = {
    "control_text": "with text that looks like a special token, which stays ordinary text. "
    "--keep-token TEXT or --control-text keep makes it the token",
    "stop_token_added": "given the stop token that the template leaves out",
    "history_split": "split into several samples, because the template removes or moves an "
    "answer's text, or changes its stop token, once later turns follow",
    "reasoning_restored": "given back their reasoning, which the template removes even from the "
    "last answer",
    "prompt_restored": "given back an answer's own prompt, which the template rewrites as soon as "
    "the answer follows",
    "call_joined": "with a call kept in the turn of its text, where the template would stop first",
    "thinking_on": "with the template's switch for thinking turned on, because they have "
    "reasoning. Turn it on at inference too: tokenmill template names it",
    "empty_answer_removed": "without an empty answer, which the template would refuse",
    "system_joined": "with their opening system messages joined",
    "system_moved": "with a system message given as the user's, where the template has no place "
    "for it",
    "results_moved": "with a late tool result moved up to its call",
    "calls_split": "with parallel calls made into one call a turn, each with its result",
    "text_in_reasoning": "with the text and the reasoning beside a call kept together",
    "messages_joined": "with messages in a row from one role joined",
    "call_ids_given": "with calls given ids of the form that the template needs",
    "results_named": "with tool results given their tool's name",
    "tools_completed": "with empty fields added to tool definitions that lack them",
    "marker_kept_in_answer": "with an answer that mentions </think> or the like kept in one piece",
    "result_masked": "with a tool's result inside an answer, which is not trained",
}
CONTROL_TEXT = Concern("control_text", "")

# An answer with one of these faults is shown but not trained, unless --allow names the code.
EMPTY_ANSWER = Concern("empty_answer", "")
LOOPING_ANSWER = Concern("looping_answer", "")
CUT_OFF_ANSWER = Concern("cut_off_answer", "")
ERROR_VALUE = Concern("error_value", "")
REFUSED_CALL = Concern("refused_call", "")
HARNESS_TEXT = Concern("harness_text", "")
MISREAD_ANSWER = Concern("misread_answer", "")
MISSING_CONTEXT = Concern("missing_context", "")
BAD_ANSWERS = (
    *(EMPTY_ANSWER, LOOPING_ANSWER, CUT_OFF_ANSWER),
    *(ERROR_VALUE, REFUSED_CALL, HARNESS_TEXT, MISREAD_ANSWER, MISSING_CONTEXT),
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
# We handled these, or they do no harm, so they are notes in the summary and not warnings.
HARMLESS = frozenset(["history_differs", "reference_labeller", "cut_off_log", "dropout_ignored"])
