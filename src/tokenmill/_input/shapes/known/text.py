"""Plain text, trained whole."""

from typing import Any

from tokenmill._base.chat import Text
from tokenmill._input.shapes.known.transcript import warn_if_transcript
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.unsupported import MEDIA_FIELDS, check_supported
from tokenmill._input.shapes.values import as_text


def _convert(row: Row) -> Text:
    if len(row.fields) > 1:
        check_supported(row)
    text = as_text(row.fields["text"], '"text"')
    warn_if_transcript(text, row)
    return Text(text)


def _fits(fields: dict[str, Any]) -> bool:
    return not isinstance(fields["text"], dict)


TEXT = Shape("text", _convert, {"text": ("text",)}, MEDIA_FIELDS, _fits)
