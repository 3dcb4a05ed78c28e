"""Start the command, and turn refusals into one message and exit status 2, and warnings into status 1."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stenella.cli import delay, learn, locate, plan, review, run, scenes, summarize  # noqa: F401  (they register their commands)
from stenella.cli.app import app
from stenella.cli.progress import say
from stenella.errors import StenellaError, StenellaWarning
from stenella.pipeline.workers import ONE_THREAD


def main() -> None:
    os.environ.update(ONE_THREAD | {name: os.environ[name] for name in ONE_THREAD if name in os.environ})
    gc.set_threshold(100_000)  # collecting while the libraries load, and at exit, is a sixth of the start-up
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # summaries hold users' file names
    with _warnings_said() as said:
        try:
            app()
        except (StenellaError, OSError) as error:
            say(f"stenella: {_explained(error)}")
            sys.exit(2)
        except SystemExit as ending:
            sys.exit(ending.code or int(bool(said)))


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return ": ".join(str(part) for part in (error.filename, error.strerror) if part) + "."
    return str(error)


@contextmanager
def _warnings_said() -> Iterator[set[str]]:
    """Print each of the package's own warnings once, as a plain sentence."""
    said: set[str] = set()
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if not issubclass(category, StenellaWarning):
            show_other(message, category, *place)
        elif str(message) not in said:
            said.add(str(message))
            say(f"stenella: {message}")

    with warnings.catch_warnings(action="always", category=StenellaWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield said
