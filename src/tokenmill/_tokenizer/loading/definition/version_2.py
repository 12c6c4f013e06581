"""Rewrites the tokenizer.json that tokenizers 1.x saves, "version": "2.0", as version 1.0.

Every release of the library reads version 1.0, and so does our encoder. Version 2.0 spells the same
steps in other places. Whatever has no exact equivalent is refused.
"""

import re
from typing import Any

from tokenmill._tokenizer.loading.definition import steps
from tokenmill._tokenizer.loading.files import Json

_GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# Version 1.0 has only Oniguruma's syntax, in which anchors, flags and a few others differ.
_OTHER_IN_ONIGURUMA = re.compile(r"(?<![\[\\])\^|(?<!\\)\$|\d}\+|\(\?[a-z]*[msxP]|\\[hH]")


class Inexpressible(ValueError):
    """The file is sound, but holds something that we do not know."""


def as_version_1(parts: Json, options: Json) -> Json:
    """Return the steps. `options` are the model's, from which "byte_level" is taken out."""
    old = {name: _component(parts.get(name)) for name in ("normalizer", "decoder")}
    first = _component(parts.get("pre_tokenizer"))
    splits = first.get("pretokenizers", [first]) if first else []
    is_byte_level = options.pop("byte_level", False)
    to_bytes = steps.byte_level(use_regex=splits[-1:] == [steps.isolate(_GPT2_WORDS)])
    if is_byte_level:
        splits = [*splits[: len(splits) - to_bytes["use_regex"]], to_bytes]
    match parts.get("piece_normalizer"):
        case None:
            pass
        case {"type": "PrefixSpace", **rest} if not rest and splits == [to_bytes]:
            to_bytes["add_prefix_space"] = True
        case {"type": "Metaspace"} as marker if len(marker) == 4:
            splits = _with_metaspace(marker, splits)
        case other:
            raise Inexpressible(f"its piece_normalizer {other}")
    joined = steps.pre_tokenizers(*splits) if len(splits) > 1 else next(iter(splits), None)
    return old | {"pre_tokenizer": joined, "post_processor": _frame(parts.get("post_processor"))}


def _with_metaspace(marker: Json, splits: list[Json]) -> list[Json]:
    mark = marker.get("replacement")
    at_marks = steps.isolate("") | {"pattern": {"String": mark}, "behavior": "MergedWithNext"}
    cuts = splits[:1] == [at_marks]
    metaspace = steps.metaspace(marker.get("prepend", ""), split=cuts) | {"replacement": mark}
    match marker.get("whitespace_match"):
        case "only_space":
            return [metaspace, *splits[cuts:]]
        case "any_unicode" if cuts and marker.get("prepend") == "always":
            return [{"type": "WhitespaceSplit"}, metaspace, *splits[1:]]
    raise Inexpressible(f"its piece_normalizer {marker}")


def _component(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_component, value))
    if not isinstance(value, dict):
        return value
    if isinstance(regex := value.get("Regex"), dict):
        pattern = str(regex.get("pattern"))
        if regex.get("syntax") != "oniguruma" and _OTHER_IN_ONIGURUMA.search(pattern):
            raise Inexpressible(f"its pattern {pattern!r}")
        return {"Regex": pattern}
    defaults = {"behavior": "Isolated", "invert": False} if value.get("type") == "Split" else {}
    return defaults | {key: _component(item) for key, item in value.items()}


def _frame(processor: Json | None) -> Json | None:
    if processor is None:
        return None
    if processor.get("type") != "TemplateProcessing":
        raise Inexpressible(f"its post_processor {processor.get('type')}")
    tokens: Json = {}

    def piece(given: Json) -> Json:
        kind = {"type_id": given.get("type_id", 0)}
        if "seq" in given:
            return {"Sequence": {"id": given["seq"], **kind}}
        ids = given.get("ids", [])
        name = " ".join(map(str, ids))
        tokens[name] = {"id": name, "ids": ids, "tokens": list(map(str, ids))}
        return {"SpecialToken": {"id": name, **kind}}

    forms = {form: list(map(piece, processor.get(form, []))) for form in ("single", "pair")}
    return {"type": "TemplateProcessing", **forms, "special_tokens": tokens}
