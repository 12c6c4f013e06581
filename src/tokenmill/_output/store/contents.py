"""Tells the files that a build wrote from the user's own, which are never deleted."""

import json
import os
import re
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

from tokenmill._base.errors import TokenmillError
from tokenmill._base.wording import valid_text
from tokenmill._config.labelling import Labelling
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._output.store.checksums import CHECKSUMS, Checksum, checksum_of, read_checksums
from tokenmill._output.store.places import Disk, Place

# Readers take a folder with these files for a finished output, so they are written last and
# removed first. `datasets.load_from_disk` looks for the second.
MARKERS = ("report.json", "dataset_dict.json")
FOLDERS = ("train", "validation", "origins", "parts", "tokenizer", "images", "processor")

# A build writes these, but checksums.json does not list them.
_UNLISTED = (CHECKSUMS, "report.json", "report.html")
# Other programs leave these in an output that they read, and make them again when needed.
_CACHES = re.compile(
    r"""
      (.*/)? \.DS_Store
    | trainer-cache (/.*)?                                             # named in the printed lines
    | (train|validation)/ cache-[0-9a-f]{16} (_\d+_of_\d+)? \.arrow   # datasets' map and filter
    | (train|validation)/ \d+-[\w-]* /cache (/\w+_indices (/[^/]+)?)?  # Megatron's indices
    """,
    re.VERBOSE,
)
# These tell a build's files from the user's where checksums.json is missing or damaged.
_USUAL_NAMES = re.compile(
    r"""
      dataset_dict\.json | (dropped(_answers)?|redactions|warnings)\.jsonl | recipe\.yaml
    | (train|validation)/ (state|dataset_info) \.json
    | (train|validation)/ (data-\d{5,}-of-\d{5,} \.(arrow|parquet|jsonl) | \d+-[\w-]* \.(bin|idx))
    | (train|validation)/ (token_ids|labels_mask)_part_\d{4,} \.(npy|csv\.gz)
    | (origins|parts)/ (train|validation)- (data-\d{5,}-of-\d{5,} | \d+-[\w-]*) \.arrow
    | (origins|parts)/ (train|validation)- token_ids_part_\d{4,} \.arrow
    | images/ [0-9a-f]{64} \.\w+
    | (tokenizer|processor)/ (tokenizer | (tokenizer|generation|(pre)?processor)_config) \.json
    | (tokenizer|processor)/ (chat_template\.(jinja|json) | additional_chat_templates/[\w-]+\.jinja)
    """,
    re.VERBOSE,
)


def has_our_report(folder: Place) -> bool:
    try:
        report = json.loads((folder / "report.json").read())
        return {"format_version", "rows_read"} <= set(report.keys())
    except (OSError, ValueError, AttributeError):
        return False


def refuse_users_files(name: str, folder: Place, files: Collection[str]) -> None:
    """Refuses `folder` unless an earlier build wrote all of `files`, which are paths inside it."""
    if not has_our_report(folder):
        refuse_foreign(name, files)
        return
    listed = _listed(folder)
    is_ours = listed.__contains__ if listed else _USUAL_NAMES.fullmatch
    refuse_foreign(
        name, [f for f in files if not (is_ours(f) or f in _UNLISTED or _CACHES.fullmatch(f))]
    )


def refuse_foreign(name: str, foreign: Collection[str]) -> None:
    if foreign:
        raise TokenmillError(
            f"{name} holds files that tokenmill did not write, such as {valid_text(min(foreign))}",
            "Move them out of it, or give -o a new or empty folder. "
            "--overwrite replaces only tokenmill's own output.",
        )


def refuse_losses(name: str, folder: Disk, inputs: Collection[Path]) -> None:
    """Refuses to replace an earlier output whose files were edited, or that this build reads."""
    # Only the files that people edit are compared: reading every shard would take too long.
    # recipe.yaml is exempt, since editing it and building again is a usual way to work.
    unchanged = set()
    for file, checksum in _listed(folder).items():
        path = folder.path / file
        if file.startswith(("tokenizer/", "processor/")) and path.is_file():
            if checksum_of(Disk(path), path.stat().st_size) != checksum:
                raise TokenmillError(
                    f"{Path(name, file)} has changed since it was built, and would be lost",
                    f"Move it out of {name} or delete it, or give -o another folder.",
                )
            unchanged.add(str(path))
    inside, real_folder = f"{folder}{os.sep}", cache(os.path.realpath)
    for path in inputs:
        # Both a link inside the output and a link to a file inside it would break.
        parent, own = os.path.split(path)
        paths = {f"{real_folder(parent)}{os.sep}{own}"}
        if path.is_symlink() or own in ("", ".."):
            paths.add(os.path.realpath(path))
        if any(f"{found}{os.sep}".startswith(inside) for found in paths - unchanged):
            raise TokenmillError(
                f"the input {path} is inside {name}",
                "Move it out of there, or give -o another folder.",
            )


def named_files(recipe: Recipe) -> list[Path]:
    """Return the templates, prompts, code and evaluation sets that a build reads from here."""
    own = [settings_of(recipe, Labelling, source) for source in recipe.sources]
    given = (name for labelling in own for name in (labelling.template, labelling.system_file))
    names = [name for name in given if name and os.path.lexists(name)]
    steps = (source.settings.get("map", recipe.map) for source in recipe.sources)
    names += [step.rpartition(":")[0] for step in steps if isinstance(step, str)]
    names += [name.removeprefix("file://") for name in recipe.exclude if type(name) is str]
    return [Path(name).expanduser() for name in names if "://" not in name]


def files_below(folder: Path, prefix: str = "") -> Iterator[str]:
    """List every file, link and empty folder, except the output's own empty folders."""
    for path in folder.iterdir():
        name = prefix + path.name
        if path.is_symlink() or not path.is_dir():
            yield name
        elif any(path.iterdir()):
            yield from files_below(path, f"{name}/")
        elif name not in FOLDERS and path.name != "additional_chat_templates":
            yield name


def remove_output(folder: Place) -> None:
    for marker in reversed(MARKERS):
        (folder / marker).remove()
    folder.remove()


def in_use(name: str) -> TokenmillError:
    return TokenmillError(
        f"another build is writing to {name}", "Wait for it, or give -o another folder."
    )


def _listed(folder: Place) -> dict[str, Checksum]:
    """Return what checksums.json lists. Empty if that is missing or cannot be understood."""
    try:
        return read_checksums(folder, str(folder))
    except TokenmillError:
        return {}
