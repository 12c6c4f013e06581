"""Lists the data files that a path, folder, glob or URL means, and those that are left out."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from posixpath import commonpath, dirname, normpath
from typing import Any, NamedTuple

from tokenmill._base.errors import TokenmillError
from tokenmill._base.wording import valid_text
from tokenmill._config.reading import Reading
from tokenmill._input.files import splits
from tokenmill._input.files.beside_logs import sort_files
from tokenmill._input.files.file import (
    File,
    LeftOut,
    Missing,
    damaged,
    opened,
    reaching,
    stored_file,
    suffixes,
)
from tokenmill._input.files.stores import LocalFiles, PathInfo, Remote, Store

_GLOB = re.compile(r"[*?[]")
_HIDDEN = re.compile(r"\.|~\$|__MACOSX$|__pycache__$|_temporary$")
_NOT_DATA = re.compile(r"(readme|licen[cs]e|requirements)\.txt|dataset_infos?\.json", re.IGNORECASE)
_TOOL_MADE = re.compile(r"(?<![^/])(?:-[^/]*|[^/]*__[^/]*|[^/]*$)")
_OUTPUT_FILES = ("report.json", "recipe.yaml")
_NAMES_SHOWN = 5
_LONGEST_CARD = 1 << 22


class Listing(NamedTuple):
    files: list[File]
    left_out: tuple[LeftOut, ...] = ()


def list_files(
    given: str, reading: Reading, data_suffixes: Collection[str], *, by_split: bool
) -> Listing:
    """List the files. With `by_split`, those named for different splits are not mixed unasked."""
    with reaching(given):
        store: Store = Remote(given) if re.match(r"[\w+]+(://|::)", given) else LocalFiles()
        search = _Search(store, data_suffixes, reading.data_split)
        if given and (info := store.info(given)):
            if not info.is_folder:
                return Listing([search.file(info, reading)])
            found, root = list(search.walk(info, is_named=True)), given
        elif _GLOB.search(given):
            root = _root(os.path.expanduser(given))  # noqa: PTH111
            found = search.matches(given, root)
        else:
            raise FileNotFoundError(given)
        found = search.without_files_beside_logs(found)
        if by_split and found:
            found = search.one_split(found, given, root)
    if not found:
        raise Missing(
            f"{given}: no data files were found",
            f"Files are found by their suffix ({' '.join(data_suffixes)}), compressed or not. "
            "Name any other file itself.",
        )
    left_out = (
        LeftOut(reason, len(names), tuple(map(valid_text, names[:_NAMES_SHOWN])))
        for reason, names in search.left_out.items()
    )
    return Listing([search.file(info, reading) for info in found], tuple(left_out))


def read_json(file: File) -> Any:
    with opened(file) as handle:
        try:
            return json.loads(handle.read())
        except (ValueError, RecursionError) as error:
            raise damaged(file.name, "JSON", error) from None


class _Search:
    def __init__(self, store: Store, data_suffixes: Collection[str], split: str | None) -> None:
        self._store = store
        self._data_suffixes = data_suffixes
        self._split = split
        # This says whether a `save_to_disk` folder, which lists its own splits, was found.
        self._has_saved_splits = False
        self._card: PathInfo | None = None
        self._logs: set[str] = set()
        # This lists the names that were left out, by reason. A folder that is left out counts once,
        # and is not listed.
        self.left_out: defaultdict[str, list[str]] = defaultdict(list)

    def file(self, info: PathInfo, reading: Reading) -> File:
        location = self._store.location(info.name)
        return stored_file(info.name, location, info.size, info.version, reading)

    def walk(
        self, folder: PathInfo, *, is_named: bool = False, above: tuple[str, ...] = ()
    ) -> Iterator[PathInfo]:
        """`above` holds the folders that lead here, so that a link back to one is not followed."""
        if (identity := self._store.identity(folder.name)) in above:
            return
        children = {_base_name(info): info for info in sorted(self._store.children(folder.name))}
        if is_named:
            self._card = children.get("README.md")
        if all(name in children for name in _OUTPUT_FILES):
            if is_named:
                raise TokenmillError(
                    f"{folder.name}: this is the output of a build, not data",
                    "Name the files that it was built from.",
                )
            self.left_out["an earlier output"].append(folder.name)
            return
        if "state.json" in children and "dataset_info.json" in children:
            yield from self._saved_shards(children)
            return
        if "dataset_dict.json" in children:
            self._keep_one_saved_split(folder, children)
        for name, info in children.items():
            if _HIDDEN.match(name):
                self.left_out["hidden"].append(info.name)
            elif info.is_folder:
                yield from self.walk(info, above=(*above, identity))
            elif self._is_data(info):
                yield info
            else:
                self.left_out["not a data file"].append(info.name)

    def matches(self, pattern: str, root: str) -> list[PathInfo]:
        matches = sorted(self._store.matches(pattern))
        # `data/*` means the data files there, while `*.log` means just what it says.
        wants_data = pattern.partition("::")[0].endswith("*") and any(
            info.is_folder or self._is_data(info) for info in matches
        )
        found: dict[str, PathInfo] = {}
        walked: set[str] = set()
        is_output: dict[str, bool] = {}
        for info in matches:
            path, link, outer = info.name.partition("::")
            parents = [path[: slash.start()] for slash in re.finditer("/", path)]
            # `**` also matches what is inside a folder that has been walked already.
            if not walked.isdisjoint(parents):
                continue
            # A folder that the pattern names outright is wanted, even if it is an output.
            parents = [parent for parent in parents if len(parent) > len(root)]
            for parent in set(parents) - is_output.keys():
                marks = (f"{parent}/{name}{link}{outer}" for name in _OUTPUT_FILES)
                is_output[parent] = all(map(self._store.info, marks))
            if _HIDDEN.match(_base_name(info)):
                self.left_out["hidden"].append(info.name)
            elif any(map(is_output.get, parents)):
                self.left_out["an earlier output"].append(info.name)
            elif info.is_folder:
                walked.add(path.rstrip("/"))
                found |= {inner.name: inner for inner in self.walk(info)}
            elif self._is_data(info) or not wants_data:
                found[info.name] = info
            else:
                self.left_out["not a data file"].append(info.name)
        return list(found.values())

    def without_files_beside_logs(self, found: list[PathInfo]) -> list[PathInfo]:
        self._logs, beside = sort_files([info.name for info in found])
        if beside:
            self.left_out["saved beside an agent's log"] += sorted(beside)
        return [info for info in found if info.name not in beside]

    def one_split(self, found: list[PathInfo], given: str, root: str) -> list[PathInfo]:
        if self._has_saved_splits or self._split == splits.ALL_SPLITS:
            return found
        paths, names = _relative_paths(found, root), None
        if self._card:
            with opened(self.file(self._card, Reading())) as handle:
                card = handle.read(_LONGEST_CARD).decode("utf-8-sig", "replace")
            names = splits.splits_in_card(card, paths, given)
        is_listed = names is not None
        # A tool names its logs and their folders after tasks and projects, which may be "test-1".
        named = zip(found, paths, strict=True)
        paths = [_TOOL_MADE.sub("", path) if i.name in self._logs else path for i, path in named]
        names = names or splits.splits_by_name(paths)
        is_wanted = splits.choose_split(names, self._split, given, is_listed=is_listed)
        for info, name, wanted in zip(found, names, is_wanted, strict=True):
            if not wanted:
                self.left_out[f'in the split "{name}"' if name else "in no split"].append(info.name)
        return [info for info, wanted in zip(found, is_wanted, strict=True) if wanted]

    def _is_data(self, info: PathInfo) -> bool:
        name = _base_name(info)
        kind, compression = suffixes(name)
        # Shards are often named as part-0.gz or train.0001.zst.
        is_shard = bool(compression) and not re.search("[a-z]", kind)
        return is_shard or (kind in self._data_suffixes and not _NOT_DATA.fullmatch(name))

    def _keep_one_saved_split(self, folder: PathInfo, children: dict[str, PathInfo]) -> None:
        self._has_saved_splits = True
        del children["dataset_dict.json"]
        names = [name for name, info in children.items() if info.is_folder]
        names = [name for name in names if not _HIDDEN.match(name)]
        is_wanted = splits.choose_split(names, self._split, folder.name)
        for name, wanted in zip(names, is_wanted, strict=True):
            if not wanted:
                self.left_out[f'in the split "{name}"'].append(children.pop(name).name)

    def _saved_shards(self, children: dict[str, PathInfo]) -> list[PathInfo]:
        """Return the shards that a `save_to_disk` folder lists.

        It may also hold the caches of `map` calls.
        """
        state_file = self.file(children.pop("state.json"), Reading())
        try:
            listed = read_json(state_file)["_data_files"]
            shards = [children.pop(shard["filename"]) for shard in listed]
        except (KeyError, TypeError) as error:
            raise damaged(state_file.name, "saved dataset", f"{error} is missing") from None
        self.left_out["not a data file"] += [state_file.name, *(i.name for i in children.values())]
        return shards


def _base_name(info: PathInfo) -> str:
    return info.name.partition("::")[0].rstrip("/").replace("\\", "/").rpartition("/")[2]


def _root(pattern: str) -> str:
    """Return the folder before a pattern's first wildcard."""
    return _GLOB.split(pattern)[0].rpartition("/")[0]


def _relative_paths(found: list[PathInfo], root: str) -> list[str]:
    """Return the paths below `root`.

    The name of the folder that the user chose says nothing of splits.
    """
    names = (root, *(info.name for info in found))
    top, *paths = (normpath(name.partition("::")[0].replace(os.sep, "/")) for name in names)
    prefix = "" if top == "." else f"{top.rstrip('/')}/"
    if not all(path.startswith(prefix) for path in paths):
        # A store may spell the folder in another way than the user did.
        top = commonpath([dirname(path) for path in paths])
        prefix = top and f"{top.rstrip('/')}/"
    return [path.removeprefix(prefix) for path in paths]
