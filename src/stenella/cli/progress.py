"""What the user sees while a command works. It all goes to standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LINE_EVERY_S = 30.0  # where a log file takes the place of a terminal


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@contextmanager
def progress_shown() -> Iterator[Callable[[str, float, float], None]]:
    """Give a function of (stage, done, total) that moves a bar or, without a terminal, prints a line now and then."""
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4, speed_estimate_period=300) as bar:
        task, shown = bar.add_task("Starting", total=None), ""

        def move(stage: str, done: float, total: float) -> None:
            nonlocal shown
            if stage != shown:
                bar.reset(task, description=stage, total=total, completed=int(done))
            bar.update(task, total=total, completed=done)
            shown = stage

        yield move


class _Lines:
    def __init__(self) -> None:
        self._last_s = time.monotonic()

    def __call__(self, stage: str, done: float, total: float) -> None:
        if total and time.monotonic() - self._last_s > _LINE_EVERY_S:
            say(f"{stage}: {done / total:.0%}")
            self._last_s = time.monotonic()


@contextmanager
def compiling_announced() -> Iterator[None]:
    """Say once why the first run is slow. numba signals only when its cache lacks a kernel."""
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, event: object) -> None:
            if not self.said:
                say("Compiling for this computer. This happens once, and takes up to half a minute.")
            self.said = True

        def on_end(self, event: object) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield
