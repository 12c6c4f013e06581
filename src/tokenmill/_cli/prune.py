"""`tokenmill prune`."""

import re
import sys

import click

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._base.wording import counted
from tokenmill._views.terminal import Terminal, one_line

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]+)?) *(?:([kmgt])(i?)b?|b)", re.IGNORECASE)


@click.command(short_help="Shrink a folder that --cache has filled.")
@click.argument("cache")
@click.option("--max-size", required=True, metavar="SIZE", help="What may stay, such as 20GB or 0.")
def prune(cache: str, max_size: str) -> None:
    """Remove the blocks of CACHE, a path or a URL, that have gone unused for longest."""
    from tokenmill._output.store import place
    from tokenmill._pipeline.storage.cache import prune as prune_cache

    most_bytes = _bytes(max_size)
    try:
        pruned = prune_cache(place(cache), most_bytes)
    except OSError as error:
        raise TokenmillError(
            f"{cache} cannot be pruned: {error.strerror}", "Check the path and your permissions."
        ) from None
    removed = f"{counted(pruned.blocks_removed, 'block')} ({pruned.bytes_removed / 1e6:,.1f} MB)"
    left = f"{pruned.blocks_left:,} ({pruned.bytes_left / 1e6:,.1f} MB)"
    why = " A running build is using them." if pruned.was_in_use else ""
    Terminal(sys.stdout).print(one_line(f"{cache}: removed {removed}, and kept {left}.{why}"))


def _bytes(size: str) -> int:
    if size == "0":
        return 0
    # A bare number is refused, since 20 meant as gigabytes would empty the cache.
    if not (parts := _SIZE.fullmatch(size.strip())):
        raise UsageError(f"--max-size cannot be {size!r}", "Give a size with its unit, as in 20GB.")
    power = " kmgt".index((parts[2] or " ").lower())
    return int(float(parts[1]) * (1024 if parts[3] else 1000) ** power)
