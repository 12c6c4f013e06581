"""Rows of any shape to chats, completions and texts. A new shape is a module and a line in
`catalogue`."""

from tokenmill._input.shapes.columns import column_value
from tokenmill._input.shapes.conversion import Records, to_chat, to_records
from tokenmill._input.shapes.detection import detect
from tokenmill._input.shapes.shape import Schema

__all__ = ["Records", "Schema", "column_value", "detect", "to_chat", "to_records"]
