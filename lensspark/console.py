"""Progress and notes, on standard error."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(title: str, total: int | None, done: Callable[[], int]) -> Iterator[None]:
    """On a terminal, show a bar that polls `done` for the number of rows finished."""
    console = Console(stderr=True, force_jupyter=False)
    if not console.is_terminal:
        yield
        return
    columns = (BarColumn(), TaskProgressColumn(), "{task.completed:,} rows", TimeRemainingColumn())
    finished = threading.Event()
    with Progress(title, *columns, console=console, transient=True) as bar:
        task = bar.add_task(title, total=total)

        def follow() -> None:
            while not finished.wait(0.25):
                bar.update(task, completed=done())

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            finished.set()
            follower.join()
