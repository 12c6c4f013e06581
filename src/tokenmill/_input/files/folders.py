"""A path, folder, glob or URL to the data files that it means."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tokenmill._base.errors import TokenmillError
from tokenmill._config.reading import Reading
from tokenmill._input.files.file import (
    File,
    Missing,
    damaged,
    opened,
    reaching,
    stored_file,
    suffixes,
)
from tokenmill._input.files.stores import Disk, Entry, Remote, Store

DATA_SUFFIXES = (
    *(".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt"),
    *(".parquet", ".arrow", ".feather", ".xlsx", ".xls", ".ods"),
)
_HIDDEN = re.compile(r"\.|~\$|__MACOSX$|__pycache__$|_temporary$")
_NOT_DATA = re.compile(r"(readme|licen[cs]e|requirements)\.txt|dataset_infos?\.json", re.IGNORECASE)
_OUTPUT_FILES = {"report.json", "recipe.yaml"}


def find_files(given: str, reading: Reading) -> list[File]:
    with reaching(given):
        store: Store = Remote(given) if re.match(r"[\w+]+(://|::)", given) else Disk()
        if given and (entry := store.entry(given)):
            entries = list(_walk(store, entry, named=True)) if entry.is_folder else [entry]
        elif re.search(r"[*?[]", given):
            entries = _matches(store, given)
        else:
            raise FileNotFoundError(given)
    if not entries:
        raise Missing(
            f"{given}: no data files were found",
            f"Files are found by their suffix ({' '.join(DATA_SUFFIXES)}), compressed or not. "
            "Name any other file itself.",
        )
    return [
        stored_file(e.name, store.location(e.name), e.size, e.version, reading) for e in entries
    ]


def read_json(file: File) -> Any:
    with opened(file) as handle:
        try:
            return json.loads(handle.read())
        except (ValueError, RecursionError) as error:
            raise damaged(file.name, "JSON", error) from None


def _base_name(entry: Entry) -> str:
    return re.split(r"[/\\]", entry.name.partition("::")[0].rstrip("/"))[-1]


def _is_data(entry: Entry) -> bool:
    name = _base_name(entry)
    kind, compression = suffixes(name)
    # Shards are often named as part-0.gz or train.0001.zst.
    is_shard = bool(compression) and not re.search("[a-z]", kind)
    return is_shard or (kind in DATA_SUFFIXES and not _NOT_DATA.fullmatch(name))


def _matches(store: Store, pattern: str) -> list[Entry]:
    matches = sorted(e for e in store.matches(pattern) if not _HIDDEN.match(_base_name(e)))
    # `data/*` means the data in there, while `*.log` means just what it says.
    wants_any = pattern.partition("::")[0].endswith("*") and any(
        entry.is_folder or _is_data(entry) for entry in matches
    )
    found: dict[str, Entry] = {}
    folders = set()
    for entry in matches:
        # `**` also matches what is inside a folder, which the walk has judged already.
        if any(entry.name[: slash.start()] in folders for slash in re.finditer("/", entry.name)):
            continue
        if entry.is_folder:
            folders.add(entry.name.rstrip("/"))
            found |= {inner.name: inner for inner in _walk(store, entry)}
        elif _is_data(entry) or not wants_any:
            found[entry.name] = entry
    return list(found.values())


def _walk(
    store: Store, folder: Entry, *, named: bool = False, above: tuple[str, ...] = ()
) -> Iterator[Entry]:
    if (identity := store.identity(folder.name)) in above:
        return
    children = {_base_name(entry): entry for entry in sorted(store.children(folder.name))}
    if children.keys() >= _OUTPUT_FILES:
        if named:
            raise TokenmillError(
                f"{folder.name}: this is the output of a build, not data",
                "Name the files that it was built from.",
            )
        return
    if "state.json" in children and "dataset_info.json" in children:
        yield from _shards(store, children)
        return
    if "dataset_dict.json" in children:
        splits = [entry for entry in children.values() if entry.is_folder]
        if len(splits) > 1:
            raise TokenmillError(
                f"{folder.name}: the dataset has {len(splits)} splits",
                f"Name the one to read: {', '.join(split.name for split in splits)}",
            )
        del children["dataset_dict.json"]
    for name, entry in children.items():
        if _HIDDEN.match(name):
            continue
        if entry.is_folder:
            yield from _walk(store, entry, above=(*above, identity))
        elif _is_data(entry):
            yield entry


def _shards(store: Store, children: dict[str, Entry]) -> list[Entry]:
    """The files of a `save_to_disk` folder, which may also hold the caches of later `map` calls."""
    name = children["state.json"].name
    state = read_json(File(name, Reading(), store.location(name)))
    try:
        return [children[shard["filename"]] for shard in state["_data_files"]]
    except (KeyError, TypeError) as error:
        raise damaged(name, "saved dataset", f"{error} is missing") from None
