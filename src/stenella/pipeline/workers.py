"""Run tasks in this process, on local cores or on a Dask cluster. A lost worker's tasks are done again."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from stenella import __version__
from stenella.errors import StenellaError, install_hint

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Task = TypeVar("Task")
Result = TypeVar("Result")

# Libraries' idle threads spin, and the other cores are for workers.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_WORKER_START_S = 3.0  # of CPU, for its imports
_CONNECT_S = 15
_SERVED: list[Callable[..., Any]] = []  # in a worker, the function that it was started with


class WorkerLostError(StenellaError):
    """The worker died each time that it was given this task."""


def workers_for(work_s: float, wanted: int | None = None) -> int:
    """The number that was asked for or, by default, as many as will each have more work than their start costs."""
    if wanted is not None:
        if wanted < 1:
            raise StenellaError(f"--workers cannot be {wanted}: give 1 or more.")
        return wanted
    if (worthwhile := int(work_s / _WORKER_START_S / 2)) < 2:
        return 1
    import loky

    return min(worthwhile, loky.cpu_count())


def run_tasks(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    *,
    workers: int = 1,
    scheduler: str | None = None,
    when_lost: Callable[[Task], Result] | None = None,
) -> Generator[tuple[Task, Result], None, None]:
    """Yield each task with its result as it finishes. Only a few tasks are drawn ahead, so they may be endless.

    `function` is sent to each worker once. A task that keeps killing its worker gets the result of `when_lost`, or
    else raises `WorkerLostError`.
    """

    def lost(task: Task) -> Result:
        if when_lost is None:
            raise WorkerLostError("A worker died again and again. It may have run out of memory: try fewer --workers.")
        return when_lost(task)

    if scheduler:
        yield from _on_cluster(function, iter(tasks), scheduler, lost)
    elif workers > 1:
        yield from _on_cores(function, iter(tasks), workers, lost)
    else:
        yield from ((task, function(task)) for task in tasks)


def _on_cores(
    function: Callable[[Task], Result], tasks: Iterator[Task], workers: int, lost: Callable[[Task], Result]
) -> Iterator[tuple[Task, Result]]:
    """One death breaks the whole pool. Its unfinished tasks then run one at a time, which shows the one to blame."""
    from multiprocessing import Pipe

    import loky

    suspects: deque[Task] = deque()
    while True:
        watched, held = Pipe(duplex=False)
        pool = loky.ProcessPoolExecutor(workers, initializer=_serve, initargs=(watched, function), env=ONE_THREAD)
        running: dict[Future[Result], Task] = {}
        try:
            while suspects:
                yield suspects[0], pool.submit(_served, suspects[0]).result()
                suspects.popleft()
            while True:
                for task in islice(tasks, 3 * workers - len(running)):
                    running[_submitted(pool.submit, _served, task)] = task
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    result = future.result()
                    yield running.pop(future), result
        except BrokenExecutor:
            if suspects:
                yield suspects[0], lost(suspects.popleft())
            suspects.extend(running.values())
        finally:
            pool.shutdown(kill_workers=bool(running or suspects))
            held.close()
            watched.close()


def _submitted(submit: Callable[..., Future[Result]], *work: object) -> Future[Result]:
    """A broken pool refuses work at once. Give that as a future too, so that the task is not dropped."""
    try:
        return submit(*work)
    except BrokenExecutor as error:
        future: Future[Result] = Future()
        future.set_exception(error)
        return future


def _serve(parent: "Connection", function: Callable[..., Any]) -> None:
    """Leave Ctrl-C to the parent, and end if the parent is killed, which closes its end of the pipe on any system."""
    _SERVED[:] = [function]

    def watch() -> None:
        with suppress(EOFError, OSError):
            parent.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _served(task: object) -> Any:
    return _SERVED[0](task)


def _on_cluster(
    function: Callable[[Task], Result], tasks: Iterator[Task], scheduler: str, lost: Callable[[Task], Result]
) -> Iterator[tuple[Task, Result]]:
    try:
        import distributed
    except ImportError:
        raise StenellaError(f"--scheduler needs Dask: {install_hint('cluster')}.") from None
    try:
        where = {"scheduler_file": scheduler} if scheduler.endswith(".json") else {"address": scheduler}
        if "scheduler_file" in where and not os.path.exists(scheduler):  # noqa: PTH110  (Dask would wait for ever)
            raise FileNotFoundError("there is no such file")
        client = distributed.Client(**where, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StenellaError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        running: dict[distributed.Future, Task] = {}
        finished = distributed.as_completed(loop=client.loop)
        shared = client.submit(_same, _Sealed(function), pure=False)  # Dask copies it to workers as they need it
        try:
            while True:
                ahead = 3 * max(sum(client.nthreads().values()), 4)  # workers come and go
                for task in islice(tasks, max(ahead - len(running), 0)):
                    future = client.submit(_applied, __version__, shared, _Sealed(task), pure=False)
                    running[future] = task
                    finished.add(future)
                if not running:
                    return
                for future in finished.next_batch():
                    task = running.pop(future)
                    try:
                        result = future.result()
                    except distributed.KilledWorker:  # Dask has tried it on several
                        result = lost(task)
                    future.release()
                    yield task, result
        except (distributed.client.FutureCancelledError, distributed.comm.CommClosedError) as error:
            raise OSError(f"the Dask scheduler at {scheduler} has gone") from error


class _Sealed:
    """Keeps Dask from searching a value for graphs of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _same(function: _Sealed) -> _Sealed:
    return function


def _applied(version: str, function: _Sealed, task: _Sealed) -> Any:
    if version != __version__:
        raise StenellaError(f"A worker has stenella {__version__} and this command {version}. Install one on all.")
    return function.value(task.value)
