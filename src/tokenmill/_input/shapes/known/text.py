"""Plain text, trained whole."""

from tokenmill._base.chat import Text
from tokenmill._input.shapes.shape import Row, Shape
from tokenmill._input.shapes.unsupported import MEDIA_FIELDS, check_supported
from tokenmill._input.shapes.values import as_text


def _convert(row: Row) -> Text:
    if len(row.fields) > 1:
        check_supported(row)
    return Text(as_text(row.fields["text"], '"text"'))


TEXT = Shape("text", _convert, {"text": ("text",)}, MEDIA_FIELDS)
