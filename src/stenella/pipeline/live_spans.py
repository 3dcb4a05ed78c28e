"""Keep up with a growing recording: commit its spans as they close, and show its newest calls."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from stenella.errors import StenellaError
from stenella.phrases import counted
from stenella.pipeline.analysis import Analyser, Task, rate_problem
from stenella.pipeline.provisional import Announcer, LiveCall
from stenella.pipeline.spans import Span, grid_for
from stenella.recordings import streams
from stenella.recordings.capture import Capture
from stenella.recordings.inputs import Catalogue, Inputs
from stenella.recordings.timeline import Recording, lay_out
from stenella.results.findings import Findings
from stenella.results.journal import Journal
from stenella.settings.run import RunSettings

_NAME = "live"
_POLL_S = 0.05
_DRAIN_S = 0.5  # for what is still in the pipe after Ctrl-C
_LOOK_FRAMES = 125  # of new audio between provisional analyses: 1 s for dolphins
_SETTLE_FRAMES = 30  # of quiet after a call before it is taken to have ended
_BEHIND_FRAMES = 1250
_REMIND_S = 30.0


class Listener:
    """Closed spans are analysed in a second thread, so that they do not hold up provisional results."""

    def __init__(
        self,
        capture: Capture,
        stream: streams.Stream,
        catalogue: Catalogue,
        settings: RunSettings,
        on_call: Callable[[LiveCall], None],
        on_notice: Callable[[str], None],
    ) -> None:
        self._capture, self._catalogue, self._settings = capture, catalogue, settings
        self._on_call, self._on_notice, self._frame_s = on_call, on_notice, settings.scale.frame_s
        self._committed_s = -math.inf  # where the last closed span ends
        self._looked_s = self._shown_s = 0.0  # the end of the audio at the last look, and of the calls shown
        self._warned_s = -math.inf
        while not capture.files() and not capture.ended.wait(_POLL_S):
            pass
        try:
            self._check(stream)
        except StenellaError:  # what came in the meantime is no recording worth keeping
            capture.close()
            capture.discard()
            raise
        recording, self._analyser = self._recording(), Analyser(settings, self.inputs().sites)
        self._grid, self._announcer = grid_for(recording, self._site, settings.scale), Announcer(recording, self._site)
        on_notice(f"Listening to {counted(stream.channels, 'channel')} at {stream.rate_hz:,} Hz.")

    def inputs(self) -> Inputs:
        return Inputs(
            [self._recording()], {_NAME: self._capture.files()}, [], {_NAME: self._site} if self._site else {}
        )

    def listen(self, journal: Journal, stop: threading.Event, *, keep_audio: bool) -> None:
        """Return when every span is in the journal."""
        closing: tuple[Span, Future[tuple[bytes, bool]]] | None = None
        with ThreadPoolExecutor(1) as thread:
            while True:
                if stop.is_set() and not self._capture.ended.is_set():
                    self._on_notice("Stopping: finishing the audio that has come, and writing the tables.")
                    self._capture.ended.wait(_DRAIN_S)
                    self._capture.close()
                ended, recording = self._capture.ended.is_set(), self._recording()
                heard_s = recording.sources[0].stretches[-1].end_s
                if closing and closing[1].done():
                    self._commit(journal, closing[0], *closing[1].result())
                    closing = None
                    if not keep_audio:
                        self._capture.discard(before_s=self._committed_s - 2 * self._grid.span_s)
                if not closing and (span := next(self._grid.spans(recording, self._committed_s), None)):
                    if ended or self._grid.is_closed(span, heard_s):
                        closing = span, thread.submit(self._analyser, Task(span))
                elif not closing and ended:
                    return
                if ended or not self._look(recording, heard_s):
                    time.sleep(_POLL_S / 5 if ended else _POLL_S)

    def _check(self, stream: streams.Stream) -> None:
        if not (files := self._capture.files()):
            raise StenellaError(f"No samples came{f': {self._capture.problem}' if self._capture.problem else ''}.")
        problem = rate_problem(stream.rate_hz, self._settings.scale)
        if problem := problem or (self._catalogue.fitted(files[0]).problem if self._settings.array else ""):
            raise StenellaError(f"The stream cannot be used: {problem}.")
        self._site = self._catalogue.site(self._capture.origin) if self._settings.array else None

    def _recording(self) -> Recording:
        files = self._capture.files()
        origin = self._capture.origin
        return self._catalogue.recording(_NAME, origin, lay_out(files, origin), files[0].channels)

    def _commit(self, journal: Journal, span: Span, packed: bytes, whole: bool) -> None:
        journal.commit(span.key, _NAME, span.start_s, packed, whole=whole)
        self._committed_s = span.end_s
        if self._shown_s < span.end_s:
            self._show(packed, math.inf, span.end_s)

    def _look(self, recording: Recording, heard_s: float) -> bool:
        """Analyse the newest audio, if there is enough of it. A long backlog is left to the closed spans."""
        paused = self._capture.is_stalled
        if heard_s - self._looked_s < _LOOK_FRAMES * self._frame_s and not (paused and self._shown_s < heard_s):
            return False
        settled_s = heard_s if paused else heard_s - self._grid.reach_s(heard_s) - _SETTLE_FRAMES * self._frame_s
        stretches = recording.sources[0].stretches
        backlog_s = sum(max(min(each.end_s, settled_s) - max(each.start_s, self._shown_s), 0) for each in stretches)
        if backlog_s > _BEHIND_FRAMES * self._frame_s and time.monotonic() - self._warned_s > _REMIND_S:
            self._warned_s = time.monotonic()
            self._on_notice(f"The analysis is {backlog_s:.0f} s behind. The audio is saved, so nothing is lost.")
        if backlog_s > self._grid.span_s + 2 * sum(self._grid.margins_s(heard_s)):
            return False
        self._looked_s = heard_s
        for span in self._grid.provisional(recording, self._shown_s - self._settings.scale.longest_s):
            self._show(self._analyser(Task(span))[0], settled_s, min(settled_s, span.end_s))
        return True

    def _show(self, packed: bytes, ended_by_s: float, shown_s: float) -> None:
        from_s = self._shown_s - _SETTLE_FRAMES * self._frame_s  # two analyses may put an end on either side
        findings = Findings.unpacked(packed).confident(self._settings.min_confidence)
        for call in self._announcer.new_calls(findings, from_s, ended_by_s):
            self._on_call(call)
        self._shown_s = max(self._shown_s, shown_s)
