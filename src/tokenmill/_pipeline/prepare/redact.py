"""Replaces the secrets in a block's rows before anything else reads them, so none can be quoted."""

import json
from collections.abc import Callable, Collection
from typing import NamedTuple

from msgspec import structs

from tokenmill._base.chat import Record, chats_of
from tokenmill._config.reading import fold
from tokenmill._config.settings import Redacting
from tokenmill._input import Rows
from tokenmill._input.redaction.search import search
from tokenmill._input.redaction.stand_ins import StandIns, with_texts
from tokenmill._input.shapes import FileShape
from tokenmill._input.shapes.known.message_list import AGENT_LOG


class Redacted(NamedTuple):
    parsed: Rows
    shape: FileShape | None
    # Only --where and --validation-by read the rows as they were.
    unredacted: list[object]
    # A row is here if anything was found in it.
    stand_ins: dict[int, StandIns]


def redact(
    parsed: Rows, shape: FileShape | None, settings: Redacting, skipped: Collection[int]
) -> Redacted:
    if settings.redact == "none" or not shape:
        return Redacted(parsed, shape, parsed.values, {})
    is_log = shape.name == AGENT_LOG.name or parsed.is_from_logs
    personal = settings.redact == "personal" or (settings.redact == "auto" and is_log)
    rows, tools = parsed.copy(), shape.tools and json.loads(shape.tools)
    wanted = [None if row in skipped else value for row, value in enumerate(rows.values)]
    searched = with_texts(wanted, str, decodes=True) if rows.may_hold_bytes else wanted
    found = search([*searched, tools], personal=personal)
    # What the --tools file holds is numbered first in every row, so the file is changed only once.
    if of_tools := found.pop(len(wanted), []):
        hidden = with_texts(tools, StandIns(of_tools, settings.keep_text).hide)
        shape = structs.replace(shape, tools=json.dumps(hidden))
        found = {row: of_tools + found.get(row, []) for row in range(len(wanted))}
    stand_ins, roles = {}, shape.roles
    for row, own_found in found.items():
        if (own := StandIns(own_found, settings.keep_text)).kinds:
            stand_ins[row] = own
            rows.values[row] = with_texts(wanted[row], _except_roles(own, roles))
    return Redacted(rows, shape, parsed.values, stand_ins)


def _except_roles(stand_ins: StandIns, roles: Collection[str]) -> Callable[[str], str]:
    """A speaker's name that --role explains is never trained, and must still be understood."""
    return lambda text: text if len(text) < 40 and fold(text) in roles else stand_ins.hide(text)


def restore_images(record: Record, stand_ins: StandIns) -> None:
    """An image's path or URL is opened but never written, so it stays as it was."""
    for message in (message for chat in chats_of(record) for message in chat.messages):
        if message.images:
            message.images = with_texts(message.images, stand_ins.restored)
