"""Checks one value of a row and gives it as text, a list and so on. `what` names it in errors."""

import ast
import json
import math
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec

from tokenmill._base.errors import RowError
from tokenmill._input.redaction.secrets import without_secrets

MAX_NESTING = 64
# Python's parser takes hundreds of bytes of memory for each byte of a literal.
_MAX_LITERAL_LENGTH = 1 << 20

_decode_exactly = msgspec.json.Decoder(float_hook=Decimal).decode
_NOT_JSON = (TypeError, ValueError, ArithmeticError, RecursionError, msgspec.MsgspecError)

_NUMPY_PRINTING = re.compile(r"\}\s*\n\s*\{|\barray\(\[|dtype=object")

_FLAGS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


def is_missing(value: object) -> bool:
    # pandas writes NaN for a missing value of any type.
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_empty(value: object) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return not value if isinstance(value, (list, tuple, dict)) else is_missing(value)


def has_items(value: object) -> bool:
    # A CSV cell holds an empty list as the text "[]".
    return not is_empty(value) and not (isinstance(value, str) and value == "[]")


def kind_of(value: object) -> str:
    """Return the value's type in a message's words, such as "a list"."""
    if is_missing(value):
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    for types, kind in (
        (str, "text"),
        (int | float | Decimal, "a number"),
        (list | tuple, "a list"),
        (Mapping, "an object"),
    ):
        if isinstance(value, types):
            return kind
    return f"of type {type(value).__name__}"


def quoted(value: object) -> str:
    """Make a user's name or value short and safe enough for a message."""
    text = str(value) if isinstance(value, str | int | float) else kind_of(value)
    # A shape is detected, and a log is parsed, before the rows are redacted.
    text = without_secrets(text[:4000])
    text = text if len(text) <= 60 else text[:57] + "..."
    return json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace").decode()


def shell_word(text: str) -> str:
    """Quote an argument of a remedy, so that it can be pasted into a shell."""
    if len(text) <= 200 and text.isprintable():
        return shlex.quote(text)
    escaped = text[:200].encode("unicode_escape").decode().replace("'", "\\'")
    return f"$'{escaped}'"


def as_text(value: object, what: str) -> str:
    if isinstance(value, str):
        if not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError as error:
                raise RowError(
                    f"{what} has a lone surrogate, \\u{ord(value[error.start]):04x}",
                    "It is half of a character, often a cut-off emoji: remove it.",
                ) from None
        # str() would give the member's name for an enum of strings.
        return value if type(value) is str else str.__str__(value)
    if is_missing(value):
        raise RowError(f"{what} is missing", "Fill it in, or remove the row.")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float | Decimal):
        # A parsed number remembers how it was written, so 1.50 stays 1.50.
        return str(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise RowError(f"{what} holds bytes that are not UTF-8", "Save it as text.") from None
    raise RowError(f"{what} is {kind_of(value)}, not text", "Save it as a string.")


def as_flag(value: object) -> bool | None:
    """Read a flag however it was spelled. Anything else gives None."""
    if isinstance(value, str):
        return _FLAGS.get(value.strip().lower())
    if isinstance(value, int | float | Decimal) and value in (0, 1):
        return bool(value)
    return None


def as_json(value: object, what: str, depth: int = 0) -> Any:
    """Return a copy that holds only JSON's types, with keys in their order."""
    if depth > MAX_NESTING:
        raise RowError(f"{what} is nested over {MAX_NESTING} levels deep", "Flatten it.")
    if isinstance(value, (dict, Mapping)):
        copy = {}
        for key, inner in value.items():
            # Most keys and values are ASCII text, which needs no further check.
            if depth == MAX_NESTING or type(inner) is not str or not inner.isascii():
                inner = as_json(inner, what, depth + 1)
            copy[key if type(key) is str and key.isascii() else as_text(key, what)] = inner
        return copy
    if isinstance(value, str):
        return as_text(value, what)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, (list, tuple)):
        return [as_json(item, what, depth + 1) for item in value]
    if isinstance(value, int):
        return int(value)
    if isinstance(value, (float, Decimal)):
        if math.isfinite(value):
            return float(value)
        raise RowError(
            f"{what} holds {float(value)}, which is not valid in JSON", "Write null or a number."
        )
    raise RowError(f"{what} holds a value {kind_of(value)}", "Use only JSON's types.")


def parse_strict_json(text: str) -> Any:
    """Do what `as_json(unpacked(text))` does, but faster. None if the text needs their checks."""
    try:
        data = text.encode()
        is_long = len(data) > 2 * MAX_NESTING
        is_deep = is_long and data.count(b"{") + data.count(b"[") > MAX_NESTING
        return None if is_deep else msgspec.json.decode(data)
    except _NOT_JSON:
        return None


def unpacked(value: object, what: str) -> Any:
    """Return the value itself or, if it is a string, the list or object that the string spells."""
    if not isinstance(value, str):
        # pandas and NumPy give a list as an array.
        return value.tolist() if hasattr(value, "tolist") else value
    with suppress(*_NOT_JSON):
        return _decode_exactly(value)
    try:
        # Python's parser is slower, but it accepts NaN and raw line breaks in strings.
        return json.loads(value, parse_float=Decimal, strict=False)
    except (ValueError, ArithmeticError, RecursionError) as error:
        problem = "nested too deeply" if isinstance(error, RecursionError) else str(error)
    # pandas writes a list into a CSV cell as Python prints it.
    if value.lstrip().startswith(("[", "{")) and len(value) <= _MAX_LITERAL_LENGTH:
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            literal = ast.literal_eval(value.strip())
            # Accept only what Python would print. It would also read ["a" "b"], as ["ab"].
            if repr(literal) == value.strip():
                return literal
    if value.startswith(("[{'", "[array(")) and _NUMPY_PRINTING.search(value):
        raise RowError(
            f"{what} is a NumPy array as Python prints it, without commas and perhaps cut short",
            'Save the table with to_parquet or to_json(orient="records", lines=True), '
            "or apply json.dumps to the column before to_csv.",
        )
    raise RowError(f"{what} is text that is not valid JSON ({problem})", "Correct the JSON.")


def as_variable(value: object, what: str) -> Any:
    """Return a column's value as a template's variable.

    As text, a CSV cell's "false" would be true.
    """
    if not isinstance(value, str):
        value = unpacked(value, what)
    elif value.lower() in ("true", "false"):
        return value.lower() == "true"
    elif value.startswith(("[", "{")):
        with suppress(RowError):
            value = unpacked(value, what)
    return as_json(value, what)


def as_list(value: object, what: str) -> list[Any] | tuple[Any, ...]:
    if type(value) is list:
        return value
    items = unpacked(value, what)
    if not isinstance(items, list | tuple):
        raise RowError(f"{what} is {kind_of(items)}, not a list", "Save it as a JSON list.")
    return items


def as_object(value: object, what: str) -> Mapping[Any, Any]:
    if type(value) is dict:
        return value
    pairs = unpacked(value, what)
    if not isinstance(pairs, Mapping):
        raise RowError(f"{what} is {kind_of(pairs)}, not an object", "Save it as a JSON object.")
    return pairs
