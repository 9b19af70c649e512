"""A progress bar on the terminal's error stream."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


@contextmanager
def progress_bar(description: str, total: float, shown: bool) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar. Nothing is drawn into a file or a pipe."""
    console = Console(stderr=True)
    hidden = not (shown and (console.is_terminal or console.is_jupyter))
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=hidden) as progress:
        task = progress.add_task(description, total=total)
        yield lambda amount: progress.advance(task, amount)
