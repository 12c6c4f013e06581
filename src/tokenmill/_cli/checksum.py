"""`tokenmill checksum`."""

import sys

import click

from tokenmill._base.errors import TokenmillError
from tokenmill._base.wording import counted
from tokenmill._views.terminal import Terminal, one_line

_MOST_SHOWN = 20


@click.command(short_help="Check that a dataset's files are still what was built.")
@click.argument("folder")
@click.option("--json", "as_json", is_flag=True, help="Print only the result, as JSON.")
def checksum(folder: str, as_json: bool) -> int:
    """Check every file of the dataset in FOLDER, a path or a URL, against its stored checksum."""
    from tokenmill._base.json_text import indented_json
    from tokenmill._output.store import faults, place, read_checksums

    try:
        expected = read_checksums(place(folder), folder)
        found = faults(place(folder), expected)
    except OSError as error:
        raise TokenmillError(
            f"{error.filename or folder} cannot be read: {error.strerror}",
            "Check the path and your permissions.",
        ) from None
    size = sum(stored.bytes for stored in expected.values())
    if as_json:
        result = {"files": len(expected), "bytes": size, "faults": found}
        sys.stdout.buffer.write(indented_json(result).encode())
    elif found:
        lines = [one_line(f"{name}: {fault}") for name, fault in found.items()]
        if len(lines) > _MOST_SHOWN:
            lines[_MOST_SHOWN:] = ["--json lists the rest."]
        raise TokenmillError(
            f"{folder} differs from what was built in {counted(len(found), 'file')}",
            "\n".join([*lines, "Copy or build the dataset again."]),
        )
    else:
        verdict = f"{folder}: all {len(expected):,} files ({size / 1e6:,.1f} MB) are as built."
        Terminal(sys.stdout).print(one_line(verdict))
    return int(bool(found))
