"""The `tojson` filter's text, sooner. Every new trace is checked against the filter itself."""

from typing import Any

import msgspec

from tokenmill._labelling.templates.sandbox import FILTERS


def _if_spelt_as_python_does(text: str) -> float | None:
    return number if repr(number := float(text)) == text else None


_DECODER = msgspec.json.Decoder(float_hook=_if_spelt_as_python_does)


def to_json(
    value: Any,
    ensure_ascii: Any = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: Any = False,
) -> str:
    is_usual_indent = indent is None or (type(indent) is int and indent > 0)
    if is_usual_indent and separators is None and not (ensure_ascii or sort_keys):
        try:
            compact = msgspec.json.encode(value)
            # What does not come back, such as NaN or a date, `json` writes otherwise or refuses.
            if type(value) is str or _DECODER.decode(compact) == value:
                return msgspec.json.format(compact, indent=indent or 0).decode()
        except (TypeError, ValueError, msgspec.MsgspecError):
            pass
    return str(FILTERS["tojson"](value, ensure_ascii, indent, separators, sort_keys))
