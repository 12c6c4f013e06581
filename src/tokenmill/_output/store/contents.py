"""What tells an output from other folders, and a finished output from an unfinished one."""

import json
from collections.abc import Collection

from tokenmill._base.errors import TokenmillError
from tokenmill._output.store.checksums import CHECKSUMS
from tokenmill._output.store.places import Place

# Readers look for these, so they come last and go first. `load_from_disk` looks for the second.
MARKERS = ("report.json", "dataset_dict.json")
_OURS = {*MARKERS, CHECKSUMS, "dropped.jsonl", "origins", "recipe.yaml", "report.html"}
_OURS |= {"tokenizer", "train", "validation", ".DS_Store", "images", "processor"}


def refuse_foreign(name: str, entries: Collection[str], is_ours: bool) -> None:
    if foreign := set(entries) - _OURS or (not is_ours and entries):
        raise TokenmillError(
            f"{name} holds files that tokenmill did not write, such as {min(foreign)}",
            "Give -o a new or empty folder. --overwrite replaces only tokenmill's own output.",
        )


def has_our_report(folder: Place) -> bool:
    try:
        report = json.loads((folder / MARKERS[0]).read())
        return {"format_version", "rows_read"} <= set(report.keys())
    except (OSError, ValueError, AttributeError):
        return False


def remove_output(folder: Place) -> None:
    for marker in reversed(MARKERS):
        (folder / marker).remove()
    folder.remove()


def in_use(name: str) -> TokenmillError:
    return TokenmillError(
        f"another build is writing to {name}", "Wait for it, or give -o another folder."
    )
