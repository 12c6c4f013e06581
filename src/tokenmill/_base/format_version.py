"""Every format that we store has a version. We read older versions, and refuse newer ones."""

from tokenmill._base.errors import TokenmillError


def check_format_version(place: object, found: object, newest: int) -> None:
    if type(found) is not int or found < 1:
        raise TokenmillError(
            f"{place}: format_version cannot be {found!r}", f"This tokenmill writes {newest}."
        )
    if found > newest:
        raise TokenmillError(
            f"{place} has format version {found}, and this tokenmill reads up to {newest}",
            "A later tokenmill wrote it. Upgrade tokenmill.",
        )
