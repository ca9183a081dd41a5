"""Showing a trainer's progress: a bar on a terminal, and a few lines in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from neaw.training.trainer import Trainer

LOG_LINES = 5


@contextmanager
def show_progress(trainer: Trainer, enabled: bool = True) -> Iterator[Callable[[], None]]:
    """Yields the function to call after each epoch."""
    console = Console(stderr=True, highlight=False, quiet=not enabled)
    columns = (
        TextColumn(f"{trainer.stage:<10}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.description}"),
    )
    drawn = console.is_terminal and trainer.epoch < trainer.epochs
    # No refreshing thread: it would compete with the kernels for the cores.
    bar = Progress(*columns, console=console, auto_refresh=False)
    task = bar.add_task("", total=trainer.epochs, completed=trainer.epoch)

    def advance() -> None:
        figure = f"{trainer.measure} {trainer.history[-1]:.4f}"
        if drawn:
            bar.update(task, completed=trainer.epoch, description=figure, refresh=True)
        elif trainer.epoch * LOG_LINES % trainer.epochs < LOG_LINES:
            console.print(f"{trainer.stage} epoch {trainer.epoch}/{trainer.epochs}: {figure}")

    with bar if drawn else nullcontext():
        yield advance
