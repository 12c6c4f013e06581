"""Finds text that a row holds and the build does not use, so that a warning can name it."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache

from tokenmill._base.concerns import Concern
from tokenmill._config.reading import fold
from tokenmill._input.shapes.shape import Row
from tokenmill._input.shapes.values import MAX_NESTING, quoted, shell_word

# A column or key is metadata if its name ends in one of these words, as `task_id` does.
_METADATA_WORDS = frozenset(
    """
    id ids uid uuid guid idx index key hash sha checksum signature fingerprint
    time timestamp date datetime created updated at ts
    source src origin dataset subset split url uri link path file filename repo license licence
    model generator provider agent author name version revision format method
    type kind category categories class domain topic subject tag tags label labels
    lang language locale country level difficulty quality score rating status phase
    meta metadata usage metrics logprobs annotations headers
    """.split()  # noqa: SIM905
)
# The settings of an API request, which say how to answer and are no part of the chat.
_SETTINGS = frozenset(
    """
    tool_choice function_call stop stop_sequences stream_options include modalities truncation
    service_tier effort verbosity cache_control prompt_cache_retention safety_identifier object
    generation_config inference_config safety_settings output_config billing inference_geo
    provider_specific_fields anthropic_beta betas operation region
    is_error finish_reason stop_reason missing_context channel
    """.split()  # noqa: SIM905
)
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
# Text that says nothing by itself: a number, date or time, a hash or UUID, a URL, or a switch.
_PLAIN_VALUE = re.compile(
    r"(?:[-+]?\d[-+\d.,:/ TZe]*|[-0-9a-f]{16,}|[a-z][a-z0-9]*://\S*"
    r"|true|false|on|off|none|null|nan|\[\]|\{\})?",
    re.IGNORECASE,
)
# Text of this length is content even under a name like `source`, unless it is one ASCII word.
_PROSE_LENGTH = 100


@lru_cache(maxsize=1024)
def _is_metadata(name: str) -> bool:
    words = [word.lower() for word in _WORD_BREAK.split(name.rpartition(".")[2]) if word]
    return bool(words) and (words[-1] in _METADATA_WORDS or "_".join(words) in _SETTINGS)


def holds_text(name: str, value: object, in_metadata: bool = False, depth: int = 0) -> bool:
    """Whether a column or key has text anywhere inside it, other than plain metadata."""
    if isinstance(value, str):
        if in_metadata or _is_metadata(name):
            return len(value) >= _PROSE_LENGTH and (" " in value or not value.isascii())
        return not _PLAIN_VALUE.fullmatch(value.strip())
    if not isinstance(value, (dict, list, tuple, Mapping)) or name == "logprobs":
        return False
    in_metadata = in_metadata or _is_metadata(name)
    items = value.items() if isinstance(value, Mapping) else ((name, item) for item in value)
    return depth > MAX_NESTING or any(
        holds_text(str(key), inner, in_metadata, depth + 1) for key, inner in items
    )


def unused_inside(path: str, value: object, used: Collection[str]) -> Iterator[str]:
    """The dotted paths under `path` that hold unused text. `used` has the folded paths read."""
    if fold(path) in used:
        return
    if not any(other.startswith(f"{fold(path)}.") for other in used):
        if holds_text(path, value, any(map(_is_metadata, path.split(".")))):
            yield path
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            yield from unused_inside(f"{path}.{key}", inner, used)
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            # A path may count from the end, as `replies.-1` does.
            from_end = f"{path}.{index - len(value)}"
            is_so_named = any(f"{other}.".startswith(f"{fold(from_end)}.") for other in used)
            yield from unused_inside(from_end if is_so_named else f"{path}.{index}", inner, used)


def unused_keys(keys: Mapping[str, object], row: Row) -> list[str]:
    """Of a message's other keys, those that hold text which the chat template never asks for."""
    return [
        key
        for key, value in keys.items()
        if holds_text(key, value)
        and key not in (row.template_words or ())
        and fold(key) not in row.file_shape.ignored
    ]


def unused_key(key: str) -> Concern:
    return Concern(
        "unused_key",
        f"a message has text under {quoted(key)}, which was not used. Move it into the message's "
        f"content, reasoning or tool calls, or ignore it with --column {shell_word(f'{key}=')}",
    )
