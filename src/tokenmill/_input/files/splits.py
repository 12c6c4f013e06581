"""Tells a dataset's splits apart, so that test data is not trained by accident."""

import re
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress

import msgspec

from tokenmill._base.errors import TokenmillError, suggest

ALL_SPLITS = "all"

# The words that `datasets` looks for in the names of files and folders.
_SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
# `datasets` takes these characters for the edges of such a word.
_EDGE = re.compile(r"[-._ 0-9]+")
# A file whose name or card puts it in several splits has their names, joined by this.
_AND = " and "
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
    # As in `datasets`, folders decide before files' names do, unless they tell nothing apart.
    parts = [path.lower().rpartition("/") for path in paths]
    by_folder = [_named_split(folder.replace("/", " ")) for folder, _, _ in parts]
    # Inspect's logs have the suffix .eval, which names no split.
    stems = (name.removesuffix(".eval") for _, _, name in parts)
    by_name = [own or _named_split(stem) for own, stem in zip(sharded, stems, strict=True)]
    tells_apart = [len(set(filter(None, names))) > 1 for names in (by_folder, by_name)]
    if tells_apart == [False, True] and len(set(by_folder)) == 1:
        return by_name
    return [folder or name for folder, name in zip(by_folder, by_name, strict=True)]


def _shard_split(path: str) -> str | None:
    """The Hub's layout is data/NAME-00000-of-00004.parquet, where NAME can be anything."""
    folder, _, name = path.rpartition("/")
    if not (shard := _SHARD.match(name)):
        return None
    return shard[1] if folder == "data" or _SPLIT_OF_WORD.keys() & shard[1].split("_") else None


def _named_split(name: str) -> str | None:
    words = _EDGE.split(name)
    return (
        _AND.join(sorted({_SPLIT_OF_WORD[word] for word in words if word in _SPLIT_OF_WORD}))
        or None
    )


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
    from fsspec.utils import glob_translate

    patterns = []
    for files in [config.data_files] if isinstance(config.data_files, str) else config.data_files:
        split, given = ("train", files) if isinstance(files, str) else (files.split, files.path)
        for pattern in [given] if isinstance(given, str) else given:
            # A pattern such as data/**.jsonl is older than the rule that ** stands alone.
            pattern = re.sub(r"\*\*(?=[^/])", "**/*", pattern.removeprefix("./"))
            with suppress(ValueError):
                patterns.append((re.compile(glob_translate(folder + pattern)), split))
    matching = ({split for glob, split in patterns if glob.match(path)} for path in paths)
    return [_AND.join(sorted(names)) or None for names in matching]


def choose_split(
    splits: Sequence[str | None], wanted: str | None, place: str, *, is_listed: bool = False
) -> list[bool]:
    """For each file, say whether to read it. `is_listed` means that a card lists all the data."""
    names = sorted({name for split in splits if split for name in split.split(_AND)})
    # `datasets` calls data with no splits "train".
    if wanted == ALL_SPLITS or (not names and wanted in (None, "train")):
        return [True] * len(splits)
    if wanted is None:
        if len(set(filter(None, splits))) > 1:
            raise several_splits(place, names)
        if len(names) > 1 and len(splits) > 1:
            raise _ambiguous(place, _AND.join(names))
        if None in splits and not is_listed and names != ["train"]:
            raise TokenmillError(
                f'{place}: some of the files are named as "{_AND.join(names)}" data, and some not',
                f"Name the files to train on, or read them all with --data-split {ALL_SPLITS}",
            )
        return [split is not None or not is_listed for split in splits]
    name = wanted if wanted in names else _SPLIT_OF_WORD.get(wanted)
    if name not in names:
        raise no_such_split(place, wanted, names)
    for split in filter(None, splits):
        if split != name and name in split.split(_AND):
            raise _ambiguous(place, split)
    return [split == name for split in splits]


def _ambiguous(place: str, splits: str) -> TokenmillError:
    return TokenmillError(
        f"{place}: a file's name puts it in several splits: {splits}",
        f"Name the files to train on, or read them all with --data-split {ALL_SPLITS}",
    )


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
