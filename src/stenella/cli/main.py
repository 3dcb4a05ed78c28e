"""Start the command, and turn refusals into one message and exit status 2."""

import atexit
import gc
import io
import os
import sys

from stenella.cli import delay, learn, locate, review, run, scenes  # noqa: F401  (they register their commands)
from stenella.cli.app import app
from stenella.errors import StenellaError


def main() -> None:
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")  # idle threads spin; workers use the other cores
    gc.set_threshold(100_000)  # collecting while the libraries load, and at exit, is a sixth of the start-up
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # summaries hold users' file names
    try:
        app()
    except (StenellaError, OSError) as error:
        print(f"stenella: {error}", file=sys.stderr)
        sys.exit(2)
