"""The progress bars of `build` and `check`, which are imported only if they are shown."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext


def stages(
    shown: bool,
) -> AbstractContextManager[Callable[[str, int | None], Callable[[int], None]]]:
    if not shown:
        return nullcontext(lambda *_: lambda _: None)
    from tokenmill._views.progress import progress_bars

    return progress_bars()
