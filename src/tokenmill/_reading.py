"""The settings that say how a source's files are read, and what their rows mean."""

from dataclasses import dataclass
from typing import Literal

from tokenmill._option import option


@dataclass(frozen=True, kw_only=True)
class Reading:
    schema: str | None = option(
        None, "The rows' shape, such as messages, sharegpt or alpaca. Default: detected.", "NAME"
    )
    column: dict[str, str] = option({}, "Where a field is, such as prompt=Q.", "FIELD=NAME")
    role: dict[str, str] = option(
        {}, "What an unknown role means, such as agent=assistant.", "NAME=ROLE"
    )
    text_unit: Literal["line", "paragraph", "file"] = option(
        "line", "What one sample of a text file is."
    )
