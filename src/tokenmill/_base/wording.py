"""Numbers, paths and quoted text in messages."""

from collections.abc import Sequence
from pathlib import Path


def counted(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'' if count == 1 else 's'}"


def percent(part: float, whole: float = 1) -> str:
    """Rounding never turns a small part into 0%, or almost all into 100%."""
    if not part or part >= whole:
        return "100%" if part else "0%"
    return "<0.1%" if part / whole < 0.0005 else f"{min(part / whole, 0.999):.1%}"


def growth(before: int, added: int) -> str:
    """As "3.1 times as many", or as "4.0% more" where a multiple would round to almost 1."""
    if added < before / 10:
        return f"{percent(added, before)} more"
    return f"{(before + added) / max(before, 1):,.1f} times as many"


def inside(folder: str, *names: str) -> str:
    """Join names to a folder, which may be a URL. `Path` would turn its "//" into "/"."""
    return "/".join([folder.rstrip("/"), *names]) if "://" in folder else str(Path(folder, *names))


def valid_text(text: str) -> str:
    """Escape what UTF-8 cannot encode, such as the stray bytes in a file's name."""
    return text.encode(errors="backslashreplace").decode()


def with_numbers(place: str, window: Sequence[int] | None, of_row: Sequence[int] | None) -> str:
    """Say which of its chat's windows and samples a sample is. Each is a number and a count."""
    if window and window[0]:
        place += f" (window {window[0]:,} of {window[1]:,})"
    # Where each window is one sample, its number says enough.
    if of_row and of_row[1] > max(window[1] if window else 0, 1):
        place += f" (sample {of_row[0]:,} of {of_row[1]:,})"
    return place
