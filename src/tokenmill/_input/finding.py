"""Turns what the user gave as data into a list of files, always in the same order."""

import os
import re
from pathlib import Path

from tokenmill._base.errors import TokenmillError
from tokenmill._config.reading import Reading, is_several
from tokenmill._input.files.dataset_info import look_up
from tokenmill._input.files.file import STDIN, File, Missing, suffixes
from tokenmill._input.files.folders import Listing, list_files
from tokenmill._input.formats.file_types import DATA_SUFFIXES
from tokenmill._input.formats.memory import memory_file


def list_source(data: object, reading: Reading) -> Listing:
    """The files of data to train on. It may be a Hub dataset, and its splits are kept apart."""
    if is_several(data):
        listings = [list_source(item, reading) for item in data]
        left_out = tuple(each for listing in listings for each in listing.left_out)
        return Listing([file for listing in listings for file in listing.files], left_out)
    if not (isinstance(data, str) and reading.dataset_info is None and _is_hub_id(data)):
        return _list(data, reading, by_split=True)
    try:
        return _list(f"hf://datasets/{data}", reading, by_split=True)
    except TokenmillError as error:
        if error.cause.startswith(f"hf://datasets/{data}: no such file"):
            reason = "nor a dataset on the Hub that you can read"
        elif error.__cause__ is not None:
            reason = f"and the Hub {error.cause.partition(': ')[2]}"
        else:
            raise
        raise Missing(
            f"{data}: no such file or folder, {reason}",
            "Check the path or the id. For a private or gated dataset, run: hf auth login",
        ) from error


def find(data: object, reading: Reading) -> list[File]:
    """Every data file there, whichever split its name suggests."""
    return _list(data, reading, by_split=False).files


def _list(data: object, reading: Reading, *, by_split: bool) -> Listing:
    if not isinstance(data, str | os.PathLike):
        return Listing([memory_file(data, reading)])
    given = os.fsdecode(data)
    if data == "-":
        return Listing([File(STDIN, reading)])
    if reading.dataset_info is not None:
        given, reading = look_up(given, reading.dataset_info, reading)
    listing = list_files(given, reading, DATA_SUFFIXES, by_split=by_split)
    if all(file.size == 0 for file in listing.files):
        what = "the file is" if len(listing.files) == 1 else "every file is"
        raise Missing(f"{given}: {what} empty", "Check that it was saved in full.")
    return listing


def _is_hub_id(given: str) -> bool:
    """OWNER/NAME is an id unless it looks like a mistyped path."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", given, re.ASCII):
        return False
    kind, compression = suffixes(given)
    return not (Path(given).parent.exists() or compression or kind in DATA_SUFFIXES)
