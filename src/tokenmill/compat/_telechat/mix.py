"""Reads `--data_path`: the JSON object that gives each of TeleChat's data files its weight."""

import json
import math
from pathlib import Path
from typing import NamedTuple

from tokenmill._base.errors import TokenmillError
from tokenmill._config.reading import Reading
from tokenmill._input import File, find
from tokenmill._input.files.file import reaching

_FORM = 'Write a JSON object of files and their weights: {"chats.jsonl": 1.0, "faq.jsonl": 0.5}'


class WeightedSource(NamedTuple):
    name: str
    files: list[File]
    weight: float


def read_mix(path: str) -> list[WeightedSource]:
    """The sources whose weight is above 0."""
    with reaching(path):
        content = Path(path).expanduser().read_bytes()
    try:
        weights = json.loads(content)
    except (ValueError, RecursionError) as error:
        place = f"{path}:{error.lineno}" if isinstance(error, json.JSONDecodeError) else path
        cause = getattr(error, "msg", error)
        raise TokenmillError(f"{place}: this is not valid JSON: {cause}", _FORM) from None
    if not isinstance(weights, dict) or not weights:
        raise TokenmillError(f"{path}: it names no files", _FORM)
    for name, weight in weights.items():
        if type(weight) not in (int, float) or not 0 <= weight < math.inf:
            raise TokenmillError(
                f'{path}: the weight of "{name}" is {json.dumps(weight)[:60]}',
                "A weight is a number that is not negative: 1 uses each row once.",
            )
    if not any(weights.values()):
        raise TokenmillError(f"{path}: every weight is 0", "Give some file a weight above 0.")
    return [
        WeightedSource(name, _find(name, path), weight)
        for name, weight in weights.items()
        if weight
    ]


def _find(name: str, mix: str) -> list[File]:
    try:
        return find(name, Reading())
    except TokenmillError as error:
        where = f"It is named in {mix}, whose paths start from the current folder."
        raise TokenmillError(error.cause, f"{error.remedy}\n{where}".strip()) from None
