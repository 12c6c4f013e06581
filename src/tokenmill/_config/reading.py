"""The settings that say how a source's files are read, and what their rows mean."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeGuard

from tokenmill._config.option import option

# A saved recipe has this in place of rows, a tokenizer or a function that came from Python.
IN_MEMORY = "<in memory>"
_MESSAGE_KEYS = ("role", "from", "speaker", "content", "value", "parts", "type")
# An Arrow table, a `datasets.Dataset` and a DataFrame each have one of these attributes.
_OF_TABLES = ("__arrow_c_stream__", "with_format", "iloc")


@dataclass(frozen=True, kw_only=True)
class Reading:
    schema: str | None = option(
        None, "The rows' shape, such as messages, sharegpt or alpaca. Default: detected.", "NAME"
    )
    column: dict[str, str] = option(
        {},
        "The column that holds a field, such as prompt=Q. COLUMN= ignores a column.",
        "FIELD=NAME",
    )
    role: dict[str, str] = option(
        {}, "What an unknown role means, such as agent=assistant.", "NAME=ROLE"
    )
    where: Any = option(
        None, 'Keep the rows for which this Jinja expression is true: "reward == 1".', "EXPR"
    )
    map: Any = option(
        None,
        "A Python function that gets each row, and returns a row, a list of rows or None.",
        "FILE.py:FUNCTION",
        path=True,
    )
    group_by: str | None = option(
        None, "For data with one message in each row, the column that names its chat.", "COLUMN"
    )
    tools: str | list[Any] | None = option(
        None, "A JSON file of tool definitions, for the chats that have none.", "FILE", path=True
    )
    data_split: str | None = option(
        None, "The split to read from a dataset with several, such as train, or all.", "NAME"
    )
    chosen_only: bool = option(
        False, "Read preference data as ordinary data: only its chosen or good answers."
    )
    image_root: str | None = option(
        None, "The folder that image paths start from. Default: the data file's.", "DIR", path=True
    )
    text_unit: Literal["line", "paragraph", "file"] = option(
        "line", "What one row of a text file is."
    )
    file_type: Literal["auto", "jsonl", "json", "csv", "text"] = option(
        "auto", "The files' type, where detection gets it wrong."
    )
    encoding: str | None = option(
        None, "The files' encoding, such as cp1252. Default: UTF-8 or UTF-16, detected.", "NAME"
    )
    delimiter: str | None = option(
        None, 'What separates cells in CSV, such as ";" or tab. Default: detected.', "CHAR"
    )
    sheet: str | None = option(None, "The sheet to read from a workbook with several.", "NAME")
    dataset_info: str | None = option(
        None, "LLaMA-Factory's dataset_info.json. DATA is then a name in it.", "FILE", path=True
    )


def is_several(data: object) -> TypeGuard[Sequence[object]]:
    """Tell whether this is a list of paths and tables, and not a list of rows."""
    return isinstance(data, list | tuple) and bool(data) and all(map(_is_path_or_table, data))


def _is_path_or_table(item: object) -> bool:
    if isinstance(item, list):
        # A list of messages is one row.
        first = item[0] if item else None
        return isinstance(first, dict) and first.keys().isdisjoint(_MESSAGE_KEYS)
    return isinstance(item, str | os.PathLike) or any(hasattr(item, a) for a in _OF_TABLES)


@lru_cache(maxsize=1024)
def fold(name: str) -> str:
    """The form in which columns, keys and roles are compared: "System Prompt " is system_prompt."""
    return "_".join(name.casefold().replace("-", " ").split())
