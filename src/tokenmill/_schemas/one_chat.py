"""One `messages` row from a Python caller, who gets an error in place of a dropped row."""

from collections.abc import Mapping
from typing import Any

from tokenmill._chat import Chat
from tokenmill._errors import RowError
from tokenmill._reading import Reading
from tokenmill._schemas.conversion import to_records
from tokenmill._schemas.detection import detect


def to_chat(row: Mapping[str, Any], roles: dict[str, str], name: str) -> Chat:
    converted = to_records([row], detect([row], Reading(schema="messages", role=roles), name))
    for _, detail in converted.invalid:
        raise RowError(detail)
    [chat] = converted.records
    assert isinstance(chat, Chat)
    return chat
