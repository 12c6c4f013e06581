"""Blocks that were read at different times must come from one version of the input."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tokenmill._errors import Interrupted, TokenmillError
from tokenmill._readers import File, Missing, find
from tokenmill._reading import Reading

# What the user named, how it is read, and the files that were found there.
Listing = tuple[object, Reading, Sequence[File]]


@contextmanager
def noticing_changes(listings: Sequence[Listing], *, only_on_error: bool = False) -> Iterator[None]:
    """A file that is being rewritten may look damaged or out of reach. The change is the cause."""
    try:
        yield
    except TokenmillError as error:
        try:
            _refuse_changed(listings)
        except Interrupted as change:
            raise change from error
        except TokenmillError:
            pass
        raise
    if not only_on_error:
        _refuse_changed(listings)


def _refuse_changed(listings: Sequence[Listing]) -> None:
    for path, reading, files in listings:
        if not isinstance(path, str | os.PathLike) or not files[0].is_reachable:
            continue
        old = {file.name: file for file in files}
        try:
            new = {file.name: file for file in find(path, reading)}
        except Missing:
            new = {}
        for name in old | new:
            if old.get(name) != new.get(name):
                what = "changed" if name in new else "was removed or emptied"
                raise Interrupted(
                    f"{name}: the file {what if name in old else 'appeared'} "
                    "while the data was being read",
                    "Run the same command once nothing is writing there. It resumes.",
                )
