"""The settings that say how a source's rows are rendered and labelled."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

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
