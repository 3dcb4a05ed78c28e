"""A run's spans as tasks, and running those that the journal lacks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import TYPE_CHECKING

from stenella.pipeline.analysis import Analyser, Task, failed
from stenella.pipeline.spans import grid_for
from stenella.pipeline.workers import run_tasks, workers_for
from stenella.recordings.inputs import Inputs, Progress
from stenella.results.journal import Journal
from stenella.settings.run import RunSettings

if TYPE_CHECKING:
    from stenella.exchange.imported import Imported

_FIRST_SPANS = 3  # in which recall is always measured, so that a short run has a figure too
_CPU_S_PER_SAMPLE = 3e-8  # roughly, to judge whether more workers would repay their start


def tasks_of(inputs: Inputs, settings: RunSettings, imported: "Imported | None") -> Iterator[Task]:
    numbers = count()
    for recording in inputs.recordings:
        site = inputs.sites.get(recording.name)
        for span in grid_for(recording, site, settings.scale).spans(recording):
            read_s = min(each.start_s for each in span.excerpts), max(each.end_s for each in span.excerpts)
            yield Task(span, imported and imported.near(recording.name, *read_s), next(numbers) < _FIRST_SPANS)


@dataclass(slots=True)
class Scheduler:
    """Analyses spans on local cores or a cluster, and commits each as it is done."""

    journal: Journal
    settings: RunSettings
    workers: int | None
    address: str | None
    progress: Progress
    share_done: float = 0.0  # of the latest pass

    def run(self, stage: str, inputs: Inputs, tasks: Callable[[], Iterable[Task]]) -> None:
        """Make one pass. `tasks` is called twice, as a season's are too many to hold.

        Spans that an earlier run left of the same recordings, and that no longer apply, are dropped.
        """
        lengths_s, recordings = {}, set()
        for task in tasks():
            lengths_s[task.span.key] = task.span.channel_s
            recordings.add(task.span.recording)
        self.journal.keep_only(lengths_s, recordings)
        done = self.journal.whole_keys() & lengths_s.keys()
        total_s, done_s = sum(lengths_s.values()), sum(lengths_s[key] for key in done)
        rate_hz = min(max(file.rate_hz for _, file in inputs.listed()), 2 * self.settings.scale.high_hz)
        workers = workers_for((total_s - done_s) * rate_hz * _CPU_S_PER_SAMPLE, self.workers)
        workers = min(workers, max(len(lengths_s) - len(done), 1))
        self._report(stage, done_s, total_s)

        # The first task runs here, so that local workers find the kernels compiled.
        analyser, waiting = (
            Analyser(self.settings, inputs.sites),
            (task for task in tasks() if task.span.key not in done),
        )
        first = run_tasks(analyser, islice(waiting, 0 if self.address else 1))
        with closing(run_tasks(analyser, waiting, workers=workers, scheduler=self.address, when_lost=_lost)) as others:
            for task, (packed, whole) in chain(first, others):
                self.journal.commit(task.span.key, task.span.recording, task.span.start_s, packed, whole=whole)
                done_s += task.span.channel_s
                self._report(stage, done_s, total_s)

    def _report(self, stage: str, done_s: float, total_s: float) -> None:
        self.share_done = done_s / total_s if total_s else 1.0
        self.progress(stage, done_s, total_s)


def _lost(task: Task) -> tuple[bytes, bool]:
    return failed(task.span, "its worker died, perhaps for want of memory").packed(), False
