"""Shapes with a list of messages in one column: OpenAI's, ShareGPT's, and an agent's log."""

from typing import Any

from tokenmill._base.chat import Chat
from tokenmill._base.concerns import Concern
from tokenmill._base.errors import RowError
from tokenmill._config.reading import fold
from tokenmill._input.shapes.known.api import without_server_keys
from tokenmill._input.shapes.marks import MARK_FIELDS, with_row_marks
from tokenmill._input.shapes.messages.chats import CHAT_FIELDS, make_chat
from tokenmill._input.shapes.messages.tools import default_tools
from tokenmill._input.shapes.messages.turns import read_messages
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.values import as_list, as_object

_COLUMNS = ("messages", "conversations", "conversation", "chat", "dialog", "dialogue")
QUESTION_KEYS = ("human", "user")
ANSWER_KEYS = ("assistant", "bot", "gpt")

_NO_SYSTEM_PROMPT = Concern(
    "no_system_prompt",
    "the log has no system prompt, so the model is trained without the one that the agent ran "
    "with. Give it with --system-file FILE.",
)
_NO_TOOL_DEFINITIONS = Concern(
    "no_tool_definitions",
    "the log has tool calls but no tool definitions, so the model learns to call tools that it "
    "was not shown. Draft them with tokenmill tools DATA -o tools.json, edit that file, and pass "
    "it as --tools tools.json.",
)
_NO_PROMPT = Concern(
    "no_prompt",
    "the log lacks the user's first message, so the model is trained on a run whose task it cannot "
    "see. Use Claude Code's own session file, or run it with --replay-user-messages.",
)


def first_turn_keys(turns: object) -> set[str]:
    """Return the folded keys of a list's first object, or none if it is not such a list."""
    try:
        return {fold(str(key)) for key in as_object(as_list(turns, "")[0], "")}
    except (RowError, IndexError):
        return set()


def is_exchange(keys: set[str]) -> bool:
    """Tell whether an object with these keys holds both a question and its answer."""
    if "output" in keys:
        return True
    return "role" not in keys and bool(keys & {*QUESTION_KEYS}) and bool(keys & {*ANSWER_KEYS})


def _convert(row: Row) -> Chat:
    given = row.fields["messages"]
    if len(row.fields) > 1:
        given = with_row_marks(given, row)
    return make_chat(read_messages(given, '"messages"', row), row)


def _convert_log(row: Row) -> Chat:
    if not row.fields["messages"]:
        raise RowError("the run has no answer", reason="nothing_to_train")
    without_server_keys(row)
    row.responses = int(row.fields.get("log_responses") or 0)
    if row.fields.get("log_inherits"):
        row.run = "side" if row.fields.get("side_chain") else "main"
    chat = _convert(row)
    has_system_prompt = chat.messages[0].role in ("system", "developer")
    is_known = has_system_prompt or row.fields.get("log_has_system_prompt")
    if not (is_known or row.file_shape.adds_system_prompt):
        row.warn(_NO_SYSTEM_PROMPT)
    if row.fields["log_format"] == "claude_stream" and chat.messages[0].role == "assistant":
        row.warn(_NO_PROMPT)
    # OpenHands logs each tool's name and description, but not what it takes.
    are_defined = any("parameters" in tool["function"] for tool in chat.tools or ())
    if not are_defined and row.file_shape.tools:
        chat.tools = default_tools(row.file_shape.tools)
    elif not are_defined and any(message.tool_calls for message in chat.messages):
        row.warn(_NO_TOOL_DEFINITIONS)
    return chat


def _is_sharegpt(fields: dict[str, Any]) -> bool:
    return "from" in first_turn_keys(fields["messages"])


def _is_messages(fields: dict[str, Any]) -> bool:
    keys = first_turn_keys(fields["messages"])
    return bool(keys) and "from" not in keys and not is_exchange(keys)


# `role` and `content` name keys of each message, not columns.
_OPTIONAL = {**CHAT_FIELDS, **MARK_FIELDS, "role": (), "content": ()}

MESSAGES = Shape("messages", _convert, {"messages": _COLUMNS}, _OPTIONAL, _is_messages)
SHAREGPT = Shape(
    "sharegpt",
    _convert,
    {"messages": ("conversations", *_COLUMNS)},
    _OPTIONAL,
    _is_sharegpt,
    message_keys=("from", "value"),
)
# The reader of an agent's own log makes such a row for each chat in it.
AGENT_LOG = Shape(
    "agent_log",
    _convert_log,
    {"messages": ("messages",), "log_format": ("log_format",)},
    {
        name: (name,)
        for name in (
            "tools",
            "side_chain",
            "log_responses",
            "log_inherits",
            "log_has_system_prompt",
        )
    },
)
