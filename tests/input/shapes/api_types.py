"""Prints an example of every type of block, item and part that the four APIs' packages define."""

import collections.abc
import json
import types
import typing

import typing_extensions as extensions
from anthropic.types import ContentBlockParam
from anthropic.types.beta import BetaContentBlockParam
from google.genai.types import PartDict
from openai.types.chat import ChatCompletionContentPartParam
from openai.types.responses import ResponseInputItemParam
from types_boto3_bedrock_runtime.type_defs import ContentBlockTypeDef

SCALARS = {str: "WORD", int: 1, float: 1.0, bool: True, bytes: "V09SRA=="}


def choices(kind):
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        return [inner for each in typing.get_args(kind) for inner in choices(each)]
    return [] if kind is type(None) else [kind]


def example(kind, depth=0):
    """Every field is filled near the top, because some packages mark none as required."""
    kind = choices(kind)[0]
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Literal, extensions.Literal):
        return inner[0]
    if extensions.is_typeddict(kind):
        hints = extensions.get_type_hints(kind).items() if depth < 4 else ()
        return {key: example(hint, depth + 1) for key, hint in hints}
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return [example(inner[0], depth + 1)]
    return SCALARS.get(kind, {"key": "WORD"})


def by_type(*unions):
    examples = (example(kind) for union in unions for kind in choices(union))
    return [(each.get("type"), each) for each in examples]


def by_key(kind):
    return [(key, {key: value}) for key, value in example(kind).items()]


examples = {
    "anthropic": by_type(ContentBlockParam, BetaContentBlockParam),
    "chat": by_type(ChatCompletionContentPartParam),
    "responses": by_type(ResponseInputItemParam),
    "gemini": by_key(PartDict),
    "bedrock": by_key(ContentBlockTypeDef),
}
print(json.dumps(examples))
