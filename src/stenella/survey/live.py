"""`live`: the same spans as `run`, on audio that is still arriving."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from stenella.errors import StenellaError
from stenella.recordings import limits, streams
from stenella.recordings.capture import Capture
from stenella.recordings.files import check_limits
from stenella.recordings.timeline import Recording, lay_out
from stenella.results.findings import Findings
from stenella.results.folder import check_free, clear, locked, write_run
from stenella.results.journal import Journal, open_journal
from stenella.results.loading import Results, load
from stenella.settings.run import RunSettings, checked
from stenella.survey import resuming
from stenella.survey.analysis import Analyser, Task
from stenella.survey.finishing import describe_recordings, finish
from stenella.survey.inputs import Catalogue, Inputs, no_progress
from stenella.survey.provisional import Announcer, LiveCall
from stenella.survey.run import grid_for, rate_problem
from stenella.survey.spans import Span

_NAME = "live"
_POLL_S = 0.05
_DRAIN_S = 0.5  # for what is still in the pipe after Ctrl-C
_LOOK_FRAMES = 125  # of new audio between provisional analyses: 1 s for dolphins
_SETTLE_FRAMES = 30  # of quiet after a call before it is taken to have ended
_BEHIND_FRAMES = 1250
_REMIND_S = 30.0


def live(
    output: str | os.PathLike[str],
    source: BinaryIO | None = None,
    *,
    device: str | int | None = None,
    rate_hz: int | None = None,
    channels: int | None = None,
    sample_format: str = "s16le",
    stall_s: float = 2.0,
    keep_audio: bool = True,
    overwrite: bool = False,
    on_call: Callable[[LiveCall], None] = lambda call: None,
    on_notice: Callable[[str], None] = lambda notice: None,
    stop: threading.Event | None = None,
    **settings: Any,
) -> Results:
    """Analyse raw or WAV samples from `source`, or else a sound card, until their end, Ctrl-C or `stop`.

    `on_call` is given provisional calls as they come. The final tables are those that `run` gives for the same samples,
    which are saved in `output`/audio. `settings` are as for `run`.
    """
    chosen, folder = checked(RunSettings, **settings), Path(output)
    run, catalogue = resuming.describe("live", chosen), Catalogue(chosen)
    if any(wire.files for wire in catalogue.wiring):
        raise StenellaError(
            f"Live audio is one stream, but {chosen.array} has a `files` column. Give `channel` instead."
        )
    if not stall_s > 0:
        raise StenellaError(f"--stall cannot be {stall_s}: give a time in seconds.")
    if channels is None:
        channels = max((wire.channel for wire in catalogue.wiring), default=1)
    check_limits(limits.RATE_HZ[0] if rate_hz is None else rate_hz, channels, "The stream")
    with locked(folder):
        check_free(folder, overwrite=overwrite)
        if source is None:
            stream = streams.sound_card(device, rate_hz, channels)
        else:
            stream = streams.piped(source, rate_hz, channels, sample_format)
        check_limits(stream.rate_hz, stream.channels, "The stream")

        def on_gap(start_s: float, length_s: float) -> None:
            on_notice(f"The input stalled at {start_s:.1f} s, which leaves a gap of {length_s:.2f} s.")

        with _stopped_by_signals(stop or threading.Event()) as stopping:
            capture = Capture(stream, folder / "audio", stall_s, on_gap)
            try:
                listener = _Listener(capture, stream, catalogue, chosen, on_call, on_notice)
                clear(folder, overwrite=overwrite)
                write_run(folder, run | describe_recordings(listener.inputs()))
                with open_journal(folder) as journal:
                    listener.listen(journal, stopping, keep_audio=keep_audio)
                    inputs = listener.inputs()
                    run |= describe_recordings(inputs)
                    if capture.error:
                        run["problems"] = [f"The input ended early: {capture.error}."]
                    finish(folder, journal, inputs, chosen, run, no_progress)
            finally:
                capture.close()
        if not keep_audio:
            capture.discard()
    return load(folder)


class _Listener:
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
        on_notice(f"Listening to {stream.channels} channel{'s' * (stream.channels > 1)} at {stream.rate_hz:,} Hz.")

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
            raise StenellaError(f"No samples came{f': {self._capture.error}' if self._capture.error else ''}.")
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
        for call in self._announcer.new_calls(Findings.unpacked(packed), from_s, ended_by_s):
            self._on_call(call)
        self._shown_s = max(self._shown_s, shown_s)


@contextmanager
def _stopped_by_signals(stop: threading.Event) -> Iterator[threading.Event]:
    """The first Ctrl-C ends the input, and lets the rest finish. A second acts as usual."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        stop.set()
        restore()

    for number in numbers:
        signal.signal(number, on_signal)
    try:
        yield stop
    finally:
        restore()
