"""Tells a dataset's splits apart, so that test data is not trained by accident."""

import re
import shlex
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import msgspec

from tokenmill._base.errors import TokenmillError, suggest

ALL_SPLITS = "all"

# The words that `datasets` looks for in the names of files and folders.
_SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_SHARD = re.compile(r"(\w+)-\d{5}-of-\d{5}\b")
_FRONT_MATTER = re.compile(r"\s*---\r?\n(.*?)\n---", re.DOTALL)


class _SplitFiles(msgspec.Struct):
    split: str
    path: str | list[str]


class _Config(msgspec.Struct):
    config_name: str = "default"
    data_files: str | list[str | _SplitFiles] = []
    data_dir: str = ""
    default: bool = False


def splits_by_name(paths: Sequence[str]) -> list[str | None]:
    """Each file's split, or None. The paths are relative to the folder that the user named."""
    sharded = [_shard_split(path) for path in paths]
    if len(set(filter(None, sharded))) > 1:
        return sharded
    return [shard or _named_split(path) for shard, path in zip(sharded, paths, strict=True)]


def _shard_split(path: str) -> str | None:
    """The Hub's layout is data/NAME-00000-of-00004.parquet, where NAME can be anything."""
    folder, _, name = path.rpartition("/")
    if not (shard := _SHARD.match(name)):
        return None
    return shard[1] if folder == "data" or _SPLIT_OF_WORD.keys() & shard[1].split("_") else None


def _named_split(path: str) -> str | None:
    """A folder's whole name counts, and the first or last word of a file's name."""
    *folders, name = path.lower().split("/")
    words = re.findall(r"[^\W\d_]+", re.sub(r"(\.[a-z]\w*)+$", "", name))
    candidates = (*folders, *words[-1:], *words[:1])
    return next(filter(None, map(_SPLIT_OF_WORD.get, candidates)), None)


def splits_in_card(card: str, paths: Sequence[str], folder: str) -> list[str | None] | None:
    """Each file's split as a dataset's README.md gives it, or None if it lists no files."""
    configs = [config for config in _configs(card) if any(_splits_in(config, paths))]
    if not configs:
        return None
    chosen = [each for each in configs if each.default or each.config_name == "default"] or configs
    if len(chosen) > 1:
        files = zip(paths, _splits_in(chosen[0], paths), strict=True)
        first = next(path for path, split in files if split)
        example = f"{folder.rstrip('/')}/{first.rpartition('/')[0] or first}"
        raise TokenmillError(
            f"{folder}: the dataset has several subsets: "
            + ", ".join(config.config_name for config in chosen[:20]),
            f"Name the folder or the files of one, such as {shlex.quote(example)}, "
            f"or read them all with --data-split {ALL_SPLITS}",
        )
    return _splits_in(chosen[0], paths)


def _configs(card: str) -> list[_Config]:
    if not (front := _FRONT_MATTER.match(card)) or "configs:" not in front[1]:
        return []
    import yaml

    try:
        return msgspec.convert(yaml.safe_load(front[1])["configs"], list[_Config])
    except (yaml.YAMLError, ValueError, KeyError, TypeError, RecursionError):
        # The names of the files still tell the splits apart.
        return []


def _splits_in(config: _Config, paths: Sequence[str]) -> list[str | None]:
    folder = config.data_dir.strip("/") + "/" if config.data_dir else ""
    if not config.data_files:
        inside = [path for path in paths if path.startswith(folder)]
        names = splits_by_name([path.removeprefix(folder) for path in inside])
        split_of = dict(zip(inside, names if any(names) else ["train"] * len(names), strict=True))
        return [split_of.get(path) for path in paths]
    patterns = []
    for files in [config.data_files] if isinstance(config.data_files, str) else config.data_files:
        split, given = ("train", files) if isinstance(files, str) else (files.split, files.path)
        for pattern in [given] if isinstance(given, str) else given:
            patterns.append((folder + pattern.removeprefix("./").replace("**/", "*"), split))
    return [next((s for glob, s in patterns if fnmatchcase(path, glob)), None) for path in paths]


def choose_split(splits: Sequence[str | None], wanted: str | None, place: str) -> list[bool]:
    """For each file, whether to read it."""
    names = sorted(set(filter(None, splits)))
    if wanted is None:
        if len(names) > 1:
            raise several_splits(place, names)
        return [True] * len(splits)
    # `datasets` calls data with no splits "train".
    if wanted == ALL_SPLITS or (wanted == "train" and not names):
        return [True] * len(splits)
    name = wanted if wanted in names else _SPLIT_OF_WORD.get(wanted)
    if name not in names:
        raise no_such_split(place, wanted, names)
    return [split == name for split in splits]


def several_splits(place: str, names: Collection[str]) -> TokenmillError:
    example = min(names, key=lambda name: (not name.startswith("train"), name))
    return TokenmillError(
        f"{place}: the dataset has {len(names)} splits: {', '.join(names)}",
        f"Choose one, as in --data-split {shlex.quote(example)}, "
        f"or read them all with --data-split {ALL_SPLITS}",
    )


def no_such_split(place: str, wanted: str, names: Collection[str]) -> TokenmillError:
    return TokenmillError(
        f'{place}: there is no split "{wanted}"',
        suggest(wanted, names) if names else f"It has no splits. Pass --data-split {ALL_SPLITS}",
    )
