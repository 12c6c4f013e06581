"""Rows of any shape to chats, completions and texts. A new shape is a module and a line in
`catalogue`."""

from tokenmill._schemas.conversion import Records, to_records
from tokenmill._schemas.detection import detect
from tokenmill._schemas.one_chat import to_chat
from tokenmill._schemas.shape import Schema

__all__ = ["Records", "Schema", "detect", "to_chat", "to_records"]
