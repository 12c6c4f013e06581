"""Places a row's images in its messages, at each <image> marker or image part."""

from collections.abc import Mapping
from typing import Any

from tokenmill._base.chat import Message
from tokenmill._base.errors import RowError
from tokenmill._input.shapes.values import as_list, as_text, has_items, kind_of

MARKER = "<image>"
IMAGE_KEYS = ("image", "image_url", "image_path", "input_image")
_SOURCE_KEYS = ("bytes", *IMAGE_KEYS, "url", "path", "value")


def image_in(value: Any) -> str | bytes | None:
    """Return a path, a URL or a file's bytes, or None if the part only marks an image's place."""
    if isinstance(value, Mapping):
        return next((image_in(value[key]) for key in _SOURCE_KEYS if value.get(key)), None)
    if isinstance(value, str | bytes):
        return value if isinstance(value, bytes) else as_text(value, "an image's path")
    raise RowError(f"an image is {kind_of(value)}", "Give its path, a data: URL or its bytes.")


def with_images(messages: list[Message], column: Any) -> list[Message]:
    """Give the column's images, in order, to the markers and to the parts that have none."""
    is_list = isinstance(column, list | tuple) or (isinstance(column, str) and column[:1] == "[")
    given = as_list(column, '"images"') if is_list else [column] * has_items(column)
    placed = list(map(_markers_as_parts, messages))
    with_any = [message for message in placed if message.images]
    places = sum(source is None for message in with_any for _, source in message.images)
    if places != len(given):
        raise RowError(
            f"the row's images ({len(given)}) and {MARKER} markers ({places}) differ in number",
            "Write one marker for each image.",
        )
    sources = map(image_in, given)
    for message in with_any:
        message.images = tuple((at, source or next(sources)) for at, source in message.images)
    return placed


def _markers_as_parts(message: Message) -> Message:
    texts = message.texts()
    # In an answer or a system prompt, <image> is text, such as the SVG tag.
    can_have_images = message.role in ("user", "tool") and not message.images
    if not can_have_images or not any(MARKER in text for text in texts):
        return message
    parts: list[str] = []
    images: list[tuple[int, str | bytes | None]] = []
    for text in texts:
        for number, piece in enumerate(text.split(MARKER)):
            images += [(len(parts), None)] * (number > 0)
            parts += filter(None, [piece])
    return image_message(message, parts, images)


def image_message(
    message: Message, texts: list[str], images: list[tuple[int, str | bytes | None]]
) -> Message:
    if message.role not in ("user", "tool"):
        raise RowError(
            f"an image is in a message whose role is {message.role}", "Move it to a user's message."
        )
    return Message(message.role, tuple(texts), extra=message.extra, images=tuple(images))
