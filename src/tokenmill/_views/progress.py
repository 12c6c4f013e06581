"""Progress bars, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bars(*, shown: bool) -> Iterator[Callable[[str, int | None], Callable[[int], None]]]:
    """Gives a function that begins a stage, and returns the function that advances its bar."""
    if not shown:
        yield lambda *_: lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=5
    ) as bars:

        def begin(stage: str, total: int | None) -> Callable[[int], None]:
            task = bars.add_task(stage, total=total)
            return lambda amount: bars.advance(task, amount)

        yield begin
