"""Turns rows of any shape into records: chats, completions, texts and preference pairs.

`detect` chooses a file's shape, and `to_records` converts its rows. `known` has a module for each
shape, `messages` reads the parts of a chat, and `apis` rewrites each vendor's form as OpenAI's.
"""

from tokenmill._input.shapes.columns import column_value
from tokenmill._input.shapes.conversion import Logged, Records, to_chat, to_records
from tokenmill._input.shapes.detection import detect
from tokenmill._input.shapes.shape import FileShape

__all__ = [
    "FileShape",
    "Logged",
    "Records",
    "column_value",
    "detect",
    "to_chat",
    "to_records",
]
