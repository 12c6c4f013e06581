"""The settings that say how a source's rows are rendered and labelled."""

import os
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._config.option import option


@dataclass(frozen=True, kw_only=True)
class Labelling:
    template: str | None = option(
        None, "A Jinja file, a built-in name, or none. Default: the model's own.", "NAME", path=True
    )
    template_arg: dict[str, Any] = option(
        {}, "A template variable, such as enable_thinking=false.", "KEY=VALUE"
    )
    date: str = option("2025-01-01", "The date for a template that asks for today's.", "YYYY-MM-DD")
    system: str | None = option(None, "System message for chats that have none.", "TEXT")
    system_file: str | None = option(None, "A file that holds --system's text.", "FILE", path=True)
    train_on: Literal["assistant", "last", "all"] = option(
        "assistant", "Train every answer, the last answer, or every token."
    )
    untrained: tuple[Literal["reasoning", "failed-calls"], ...] = option(
        (), "A part of answers that is shown but not trained."
    )
    no_reasoning: bool = option(False, "Remove all reasoning from the answers.")
    no_images: bool = option(False, "Put [image] where an image was, to train a text model.")
    max_tool_result: Annotated[int, Meta(ge=1)] | None = option(
        None, "Cut the middle out of a tool result that has more characters than this.", "N"
    )
    window_context: Annotated[float, Meta(ge=0, lt=1)] = option(
        0.25, "The share of a window that may repeat earlier turns, untrained.", "SHARE"
    )
    history: Literal["auto", "split", "keep"] = option(
        "auto", "Whether a chat becomes several samples where its template rewrites earlier turns."
    )
    control_text: Literal["auto", "escape", "keep"] = option(
        "auto", "Special-token text in the data stays text (escape) or becomes the token (keep)."
    )
    keep_token: tuple[str, ...] = option((), "A special token that the data may spell.", "TEXT")
    no_bos: bool = option(False, "Leave BOS out of rows with no template.")
    no_eos: bool = option(False, "Leave EOS out of rows with no template.")


def with_system_text(labelling: Labelling) -> Labelling:
    """Return the settings with the text of `system_file` as their `system`."""
    text, path = labelling.system, labelling.system_file
    if text is not None and path is not None:
        raise UsageError("--system and --system-file are both given", "Leave one out.")
    # Unlike `Path`, this function takes a text that is too long to be a name.
    is_file = text and os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113
    if text and (is_file or re.fullmatch(r"\S+\.(txt|md)", text)):
        raise UsageError(
            f'--system takes the prompt itself, and "{text}" names a file',
            f"To read it: --system-file {shlex.quote(text)}",
        )
    if path is None:
        return labelling
    try:
        text = Path(path).expanduser().read_text("utf-8-sig").removesuffix("\n")
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8 text")
        raise TokenmillError(f"--system-file {path}: {cause}", "Check the file.") from None
    return replace(labelling, system=text, system_file=None)
