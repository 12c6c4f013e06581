"""What goes with the tiktoken files that can be recognised by their content."""

import hashlib
from typing import NamedTuple

from tokenmill._tokenizer.loading.vocabularies.from_tiktoken import USUAL_PATTERN


class KnownRanks(NamedTuple):
    pattern: str
    # In id order, after the ranks. The first two are the BOS and the EOS.
    special_tokens: list[str]
    stop_tokens: list[str]


def recognise(content: bytes) -> KnownRanks | None:
    match hashlib.sha256(content).hexdigest():
        case "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55":
            return _llama3()
        case "d0bdbaf59b0762c8c807617e2d8ea51420eb1b1de266df2495be755c8e0ed6ed":
            return _llama4()
    return None


def _named(names: str) -> list[str]:
    return [f"<|{name}|>" for name in names.split()]


def _reserved(start: int, stop: int, group: str = "") -> list[str]:
    return [f"<|{group}reserved_special_token_{number}|>" for number in range(start, stop)]


def _llama3() -> KnownRanks:
    tokens = [
        *_named("begin_of_text end_of_text"),
        *_reserved(0, 2),
        *_named("finetune_right_pad_id step_id start_header_id end_header_id"),
        *_named("eom_id eot_id python_tag image"),
        *_reserved(2, 246),
    ]
    return KnownRanks(USUAL_PATTERN, tokens, _named("eom_id eot_id"))


def _llama4() -> KnownRanks:
    lead = r"[^\r\n\p{L}\p{N}]?"
    upper, lower = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    ending = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    pattern = (
        f"{lead}{upper}*{lower}+{ending}|{lead}{upper}+{lower}*{ending}"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    tokens = [
        *_named("begin_of_text end_of_text fim_prefix fim_middle fim_suffix"),
        *_named("header_start header_end eom eot step"),
        *_reserved(0, 6, "text_post_train_"),
        *_named("python_start python_end finetune_right_pad"),
        *_reserved(8, 69, "text_post_train_"),
        *_named("image_start image_end"),
        *_reserved(0, 2, "vision_"),
        *_named("tile_x_separator tile_y_separator"),
        *_reserved(2, 6, "vision_"),
        *_named("image vision_reserved_special_token_6 patch"),
        *_reserved(7, 1048, "vision_"),
        *_reserved(0, 8, "reasoning_"),
        *_named("reasoning_thinking_start reasoning_thinking_end"),
        *_reserved(0, 904),
    ]
    return KnownRanks(pattern, tokens, _named("eom eot"))
