"""A progress bar on standard error, or in a notebook's output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str, total: int, show: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes how much of ``total`` is done."""
    if not show:
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # In a notebook rich would need ipywidgets, so the bar is drawn there as in a terminal.
    notebook = Console().is_jupyter
    console = Console(stderr=not notebook, force_jupyter=False, force_terminal=notebook or None)
    with Progress(console=console, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)
        bar.update(task, completed=total)
