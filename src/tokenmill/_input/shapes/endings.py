"""Tells from a stop reason whether the model finished its answer.

Each API has a few normal endings and keeps adding abnormal ones, so only the normal are listed.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from tokenmill._config.reading import fold
from tokenmill._input.shapes.columns import columns_named
from tokenmill._input.shapes.values import quoted

# These are compared in lower case, without "_" and "-".
_NORMAL = frozenset(
    [
        # OpenAI, Gemini and the servers that copy them.
        *("stop", "toolcalls", "functioncall", "completed"),
        # Anthropic and Bedrock.
        *("endturn", "tooluse", "stopsequence"),
        # Cohere, TGI, Together and Vertex AI's older models.
        *("complete", "toolcall", "eos", "eostoken", "finish", "finishreasonstop"),
        # A table writes these for a missing value.
        *("", "null", "none", "nan"),
    ]
)
# A dataset's `stop_reason` may say why the run ended, which leaves its last answer whole.
_ENDS_OF_RUNS = frozenset(
    [
        *("done", "finished", "submitted", "success", "taskcompleted", "taskcomplete"),
        *("maxturns", "maxsteps", "maxiterations", "userstop", "agentstop"),
    ]
)
# `done_reason` is Ollama's, and `response_metadata` is LangChain's.
_STOP_KEYS = ("finish_reason", "finishreason", "done_reason", "stop_reason", "stopreason")
_METADATA_KEYS = ("metadata", "meta", "response_metadata")


def is_cut_off(reason: object) -> bool:
    if not isinstance(reason, str):
        return False
    # An SDK prints its enum as in "FinishReason.STOP".
    name = fold(reason.rpartition(".")[2]).replace("_", "")
    return name not in _NORMAL and name not in _ENDS_OF_RUNS


def cut_off_by(values: Mapping[Any, Any], may_descend: bool = True) -> str | None:
    """Describe the key of a row or message that says that the answer was cut off, if any does."""
    for key in ending_keys(tuple(values)):
        value = values[key]
        if isinstance(value, dict):
            if may_descend and (described := cut_off_by(value, False)):
                return described
        # vLLM's `stop_reason` is the text that ended the answer, such as "Observation:".
        elif fold(key) in _STOP_KEYS and isinstance(value, str) and _is_name(value):
            return f"the {key.strip()} {quoted(value)}" if is_cut_off(value) else None
    return None


@lru_cache(maxsize=256)
def ending_keys(keys: tuple[Any, ...]) -> list[str]:
    """Return the keys that may hold a stop reason, the most telling first."""
    return [key for name in _STOP_KEYS + _METADATA_KEYS for key in columns_named([name], keys)]


def _is_name(value: str) -> bool:
    return value.replace("-", "_").replace(".", "_").isidentifier()
