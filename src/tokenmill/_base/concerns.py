"""What a report tells the user about rows and answers, and every code that it can hold."""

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


class Code(NamedTuple):
    """`make docs` writes the tables of these to docs/reference/warnings.md."""

    meaning: str
    remedy: str = ""


_OR_ALLOW = "Mend the data, or use --drop or --allow with this code."
_ALLOW = "Use --allow with this code to train it."

# A report lists its warnings in this order, which is the worst first.
WARNINGS = {
    "The ids may be wrong": {
        "tokenizer_unchecked": Code("the tokenizer's class is unknown", "Install transformers."),
        "markers_not_tokens": Code(
            "the template's markers are not tokens", "Add them with --add-token."
        ),
        "model_partly_cached": Code(
            "the Hub was not reached, and the cache may lack a file", "Run once online."
        ),
        "tokenizer_assumed": Code(
            "a lone tokenizer file does not say how it is used", "Give the model's folder."
        ),
        "eos_assumed": Code("the EOS token was guessed", "Give --eos-token."),
        "token_id_differs": Code(
            "the model's files disagree on an added token's id", "Make them agree."
        ),
        "stop_token_ignored": Code(
            "a stop id is not a special token", "Give its text to --add-token."
        ),
        "several_templates": Code(
            "sources use different templates, and only the first is saved", "Use one template."
        ),
    },
    "The model may learn something wrong": {
        "transcript": Code(
            "plain text has Human: and Assistant: turns", "Use --schema transcript."
        ),
        "table_in_text": Code("a text file holds a table", "Set --file-type to csv or text."),
        "template_drops_data": Code(
            "the template leaves out some of the chat", "Choose another --template."
        ),
        "history_loses_text": Code(
            "the template removes earlier text, such as reasoning", "Use --history auto."
        ),
        "history_loses_stop": Code(
            "earlier answers end in a token that does not stop", "Use --history auto."
        ),
        "no_tool_definitions": Code(
            "a log has calls but no definitions", "Draft them with tokenmill tools, for --tools."
        ),
        "undeclared_tool": Code("a call names a tool that the chat lacks", _OR_ALLOW),
        "missing_result": Code("a call has no result, and a trained answer follows", _OR_ALLOW),
        "missing_events": Code("a log lacks some of its events", "Use the whole file."),
        "no_prompt": Code(
            "Claude Code's stream lacks the user's first message", "Use its session file."
        ),
        "rewritten_answers": Code(
            "Harbor logged the answers in another form", "Run Terminus with raw_content."
        ),
        "pieces_lose_context": Code("a chat was cut into pieces", "Use --overflow window."),
        "answers_lost": Code("shortening took tokens from answers", "Use --overflow window."),
        "no_failed_calls": Code(
            "--untrained failed-calls found nothing to mask", "Mark failed results with is_error."
        ),
        "missing_argument": Code("a call lacks a required argument", _OR_ALLOW),
        "foreign_markers": Code("the text has another model's turn markers", _OR_ALLOW),
        "no_system_prompt": Code("a log has no system prompt", "Give it with --system-file."),
        "prompt_not_followed": Code(
            "the finished turn does not begin with the generation prompt",
            "Look for a --template-arg that changes that prompt.",
        ),
        "left_out": Code(
            "part of an API's payload cannot be shown", "Use --where if those rows need it."
        ),
    },
    "Data is lost": {
        "too_long": Code(
            "over 5% of a source's rows or tokens were dropped as too long",
            "Raise --max-length, or change --overflow.",
        ),
        "images_not_read": Code("rows have images, and the model reads none", "Use --no-images."),
        "answers_invalid": Code(
            "a chat's later requests are invalid", "dropped_answers.jsonl gives the cause."
        ),
        "answers_too_long": Code(
            "over 1% of a source's answers fit in no window",
            "Raise --max-length, or use --max-tool-result.",
        ),
        "joined_lines": Code("a quote joins lines that look like rows", "Quote that cell."),
        "second_header": Code("a row looks like another table's header", "Split the file."),
        "unused_column": Code(
            "a column holds content that was not used", "Name or ignore it with --column."
        ),
        "unused_key": Code(
            "a key holds text that was not used", "Move the text, or ignore it with --column."
        ),
        "unused_sheet": Code("a workbook's sheet was not read", "Choose one with --sheet."),
        "error_cell": Code("a cell holds an error such as #N/A", "Mend the cell."),
    },
    "The validation loss may mislead": {
        "validation_leak": Code("a held-out prompt is in train too", "Use --validation-by prompt."),
        "validation_too_small": Code(
            "the groups are too large for the split", "Raise --validation."
        ),
        "validation_value_missing": Code(
            "a row has no value for --validation-by", "Fill in that column."
        ),
    },
    "Other warnings": {
        "low_trained_share": Code(
            "under 5% of a source's tokens are trained", "Check --column, --role and --train-on."
        ),
        "source_repeated": Code(
            "the mix uses a source over four times", "Lower its repeat or share."
        ),
        "trained_prompt": Code(
            "the data marks a prompt as trained", "Use --train-on all if you mean that."
        ),
        "partly_masked": Code(
            "an export gives a partly trained answer a weight of 0",
            "Use build to train its other parts.",
        ),
        "kept_column_missing": Code("a kept column is null in some rows", "Check the data."),
        "kept_column_mixed": Code(
            "a kept column has mixed types, and is stored as JSON", "Give it one type."
        ),
        "fast_path_off": Code(
            "the core differed from the reference, which then did the build",
            "The result is right. Please report it.",
        ),
    },
}

# We handled these, or they do no harm, so they are notes in the summary and not warnings.
NOTES = {
    "history_differs": Code(
        "the template changes only its own markers in earlier turns",
        "--history split trains them exactly.",
    ),
    "reference_labeller": Code("the core cannot run this template, so the build was slower"),
    "cut_off_log": Code("a log's last line is cut off, and the rest was read"),
    "dropout_ignored": Code("the tokenizer's BPE dropout was not applied"),
}

# An answer in a row that is dropped has the row's reason.
DROPPED_ROWS = {
    "invalid": Code(
        "it cannot be read, or the template cannot express it", "Its detail has the remedy."
    ),
    "too_long": Code("it is over --max-length", "Raise that, or change --overflow."),
    "nothing_to_train": Code("none of its tokens is trained", "See dropped_answers.jsonl."),
    "duplicate": Code("it equals an earlier row, or another row has all its answers"),
    "near_duplicate": Code(
        "its text is nearly that of a row that is kept, and --near-dedupe is on",
        "Raise --near-threshold to keep more.",
    ),
    "prefix": Code(
        "it is the opening of a longer chat, which trains its answers",
        "--no-merge-prefixes keeps it.",
    ),
    "filtered": Code("--where is false for it, or --map gave no row"),
    "excluded": Code("it overlaps an --exclude set"),
    "in_validation": Code("it is in the --validation-by group of a row of the validation set"),
    "identical_sides": Code("its chosen and rejected answers are the same"),
    "labelled_bad": Code("its answer is labelled bad, and --chosen-only is on"),
}

UNTRAINED_ANSWERS = {
    "flagged": Code("the data marks it as not to be trained"),
    "not_last": Code("--train-on last is on"),
    "masked": Code("--untrained leaves none of it"),
    "not_in_mix": Code("the mix does not use its sample", "Raise its source's share."),
    "after_untrained": Code(
        "it follows a bad answer, before which --train-on all ends the chat",
        "Use --allow with that answer's code.",
    ),
    "empty_answer": Code("it is empty", _ALLOW),
    "looping_answer": Code("it loops", _ALLOW),
    "cut_off_answer": Code("it was cut off", _ALLOW),
    "error_value": Code("it is a spreadsheet's error value", _ALLOW),
    "refused_call": Code("the user refused its call", _ALLOW),
    "harness_text": Code("the harness wrote it", _ALLOW),
    "misread_answer": Code("the template would misread it", _ALLOW),
    "missing_context": Code("it follows something that cannot be shown", _ALLOW),
}
