"""A recipe as YAML or JSON."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from tokenmill._base.errors import TokenmillError, UsageError, check_format_version
from tokenmill._config.labelling import Labelling
from tokenmill._config.reading import IN_MEMORY, Reading, is_several
from tokenmill._config.settings import ModelChoice, Screening

FORMAT_VERSION = 1

_PATHS = {"path"} | {
    setting.name
    for group in (ModelChoice, Reading, Labelling, Screening)
    for setting in fields(group)
    if setting.metadata["path"]
}
# These are paths only where such a file exists. Otherwise they are a Hub id or a built-in name.
_PATHS_OR_NAMES = {"model", "template"}
# This matches a dataset on the Hub, as owner/name. A name that ends as "a.jsonl" does is a file's.
_HUB_ID = re.compile(r"\w[\w.-]*/(?!.*\.[A-Za-z]\w*$)\w[\w.-]*", re.ASCII)


def read_recipe(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        is_json = path.suffix.lower() == ".json"
        settings = json.loads(content) if is_json else yaml.load(content, _Loader)
    except OSError as error:
        raise TokenmillError(f"{path}: {error.strerror}", "Check the recipe's path.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}:{mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None) or error
        raise UsageError(f"{place}: the recipe cannot be read: {problem}") from None
    if not isinstance(settings, dict) or not all(isinstance(key, str) for key in settings):
        raise UsageError(f"{path}: a recipe is a mapping of settings, as in: model: Qwen/Qwen3-8B")
    check_format_version(path, settings.pop("format_version", 1), FORMAT_VERSION)
    settings = _with_paths(settings, lambda given: os.path.join(path.parent, given))  # noqa: PTH118
    # A saved recipe lists every setting, so one without `allow` was saved by version 0.1.0.
    return _migrated(settings) if "pixels" in settings and "allow" not in settings else settings


def _migrated(settings: dict[str, Any]) -> dict[str, Any]:
    """Spell out what two of a saved recipe's values meant in version 0.1.0."""
    if settings.get("format") == "arrow" and settings.get("trainer") == "megatron-bridge":
        settings["format"] = "parquet"
    if "overflow" in settings and settings["overflow"] is None and settings.get("max_length"):
        settings["overflow"] = "drop-chats"
    return settings


def write_recipe(settings: dict[str, Any], path: Path) -> None:
    # Do not resolve symlinks: a recipe that names latest.jsonl should keep naming it.
    placed = _with_paths(settings, lambda given: str(Path(given).absolute()))
    for holder in (placed, *placed["sources"]):
        for key in holder.keys() & {"model", "exclude", "path", "where", "map"}:
            holder[key] = _storable(holder[key])
    plain = json.loads(json.dumps({"format_version": FORMAT_VERSION, **placed}, default=str))
    try:
        path.write_text(yaml.safe_dump(plain, sort_keys=False), encoding="utf-8")
    # Other errors, such as a full disk, go to the caller. A build explains those better.
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise TokenmillError(
            f"{path} cannot be written: {error.strerror}", "Check the path and its permissions."
        ) from None


def _storable(given: Any) -> Any:
    if is_several(given) or (type(given) is tuple and not given):
        return list(map(_storable, given))
    return given if given is None or isinstance(given, str) else IN_MEMORY


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML would silently keep the last of two equal keys.
        keys = [key.value for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if key.value in keys[:at]:
                raise yaml.MarkedYAMLError(
                    None, None, f'"{key.value}" is given twice', key.start_mark
                )
        return super().construct_mapping(node, deep)


def _with_paths(settings: dict[str, Any], place: Callable[[str], str]) -> dict[str, Any]:
    def placed(key: str, value: Any) -> Any:
        if key in ("exclude", "path") and is_several(value):
            return [placed(key, item) for item in value]
        if not isinstance(value, str) or value in ("-", IN_MEMORY) or "://" in value:
            return value
        path = place(os.path.expanduser(value))  # noqa: PTH111
        if key == "path" and _HUB_ID.fullmatch(value) and not Path(path).parent.exists():
            return value
        is_there = os.path.isfile(path) if key == "template" else os.path.exists(path)  # noqa: PTH110, PTH113
        return path if is_there or key not in _PATHS_OR_NAMES else value

    def in_one(given: Any) -> Any:
        if not isinstance(given, dict):
            return in_one({"path": given}) if isinstance(given, str) else given
        # With a dataset_info file, a source's path is a dataset's name in it.
        named = given.get("dataset_info", settings.get("dataset_info")) is not None
        paths = _PATHS - {"path"} if named else _PATHS
        return {key: placed(key, value) if key in paths else value for key, value in given.items()}

    sources = settings.get("sources", [])
    sources = sources if isinstance(sources, list) else [sources]
    return {**in_one(settings), "sources": list(map(in_one, sources))}
