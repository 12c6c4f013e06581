"""Plain text, trained whole."""

from tokenmill._chat import Text
from tokenmill._schemas.shape import Row, Shape
from tokenmill._schemas.values import as_text


def _convert(row: Row) -> Text:
    return Text(as_text(row.fields["text"], '"text"'))


TEXT = Shape("text", _convert, {"text": ("text",)})
