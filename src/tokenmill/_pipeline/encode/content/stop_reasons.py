"""Answers that were cut off, by the stop reason that was saved with them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from tokenmill._base.chat import Chat
from tokenmill._base.concerns import CUT_OFF_ANSWER
from tokenmill._config.reading import fold
from tokenmill._input.shapes.apis.answers import CUT_OFF_REASONS
from tokenmill._input.shapes.columns import columns_named
from tokenmill._input.shapes.values import quoted
from tokenmill._pipeline.encode.content.subjects import Answer, Finding

# Folded names. `done_reason` is Ollama's, and `response_metadata` LangChain's.
_STOP_KEYS = ("finish_reason", "finishreason", "stop_reason", "stopreason", "done_reason")
_METADATA_KEYS = ("metadata", "meta", "response_metadata")


def cut_off_rows(rows: Sequence[object]) -> dict[int, str]:
    """The rows with a column that says that the last answer was cut off, each with a detail."""
    if not _keys_to_read(tuple(set().union(*[row for row in rows if isinstance(row, dict)]))):
        return {}
    return {
        number: f"the row has {reason}"
        for number, row in enumerate(rows)
        if isinstance(row, dict) and (reason := _cut_off_reason(row))
    }


def stopped_early(
    chats: Mapping[int, Chat], answers: Sequence[Answer], cut_off: Mapping[int, str]
) -> Iterator[Finding]:
    """By an answer's own keys, or by `cut_off`, which has details of the rows' last answers."""
    for answer in answers:
        if (keys := answer.message.extra) and (reason := _cut_off_reason(keys)):
            yield Finding(CUT_OFF_ANSWER, answer.row, f"message {answer.number} has {reason}")
    last_trained = {answer.row: answer.number for answer in answers} if cut_off else {}
    for row in cut_off.keys() & last_trained.keys():
        if all(later.role != "assistant" for later in chats[row].messages[last_trained[row] :]):
            yield Finding(CUT_OFF_ANSWER, row, cut_off[row])


def _cut_off_reason(values: dict[Any, Any], may_descend: bool = True) -> str | None:
    for key in _keys_to_read(tuple(values)):
        value = values[key]
        if isinstance(value, str) and value in CUT_OFF_REASONS and fold(key) in _STOP_KEYS:
            return f"the {key.strip()} {quoted(value)}"
        if may_descend and isinstance(value, dict) and (reason := _cut_off_reason(value, False)):
            return reason
    return None


@lru_cache(maxsize=256)
def _keys_to_read(keys: tuple[Any, ...]) -> list[str]:
    return columns_named(_STOP_KEYS + _METADATA_KEYS, keys)
