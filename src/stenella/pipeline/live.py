"""`live`: the same spans as `run`, on audio that is still arriving."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stenella.errors import StenellaError
from stenella.pages.notebook import Results, load
from stenella.pipeline import resuming
from stenella.pipeline.finishing import describe_recordings, finish
from stenella.pipeline.live_spans import Listener
from stenella.pipeline.provisional import LiveCall
from stenella.recordings import limits, streams
from stenella.recordings.capture import Capture
from stenella.recordings.files import check_limits
from stenella.recordings.inputs import Catalogue, no_progress
from stenella.results.folder import check_free, check_spared, clear, full_disk_explained, locked, write_run
from stenella.results.journal import open_journal
from stenella.settings.run import File, RunSettings, among
from stenella.settings.tracing import Preset, Tracer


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
    preset: Preset | None = None,
    band: tuple[float, float] | None = None,
    tracer: Tracer | None = None,
    model: File | None = None,
    species: File | None = None,
    min_confidence: float | None = None,
    full_scale_db: float | None = None,
    timezone: str | None = None,
    array: File | None = None,
    ship: File | None = None,
    sound_speed: float | None = None,
    sound_speed_sigma: float | None = None,
    profile: File | None = None,
    water_depth: float | None = None,
    z_range: tuple[float, float] | None = None,
    sync: File | None = None,
    pinger: tuple[float, float, float] | None = None,
    heading_sigma: float | None = None,
    animal_speed: float | None = None,
) -> Results:
    """Analyse raw or WAV samples from `source`, or else a sound card, until their end, Ctrl-C or `stop`.

    `on_call` is given provisional calls as they come. The final tables are those that `run` gives for the same samples,
    which are saved in `output`/audio. The arguments from `preset` on are those of `run`.
    """
    chosen, folder = among(RunSettings, locals()), Path(output)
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
    check_spared(folder, chosen.model_dump().values())
    remedy = f'Free some space, then analyse the audio that was saved: stenella run "{folder / "audio"}" -o OTHER'
    with full_disk_explained(folder, remedy), locked(folder):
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
                listener = Listener(capture, stream, catalogue, chosen, on_call, on_notice)
                clear(folder, overwrite=overwrite)
                write_run(folder, run | describe_recordings(listener.inputs()))
                with open_journal(folder) as journal:
                    listener.listen(journal, stopping, keep_audio=keep_audio)
                    inputs = listener.inputs()
                    run |= describe_recordings(inputs)
                    if capture.problem:
                        run["problems"] = [f"The input ended early: {capture.problem}."]
                    finish(folder, journal, inputs, chosen, run, no_progress)
            finally:
                capture.close()
        if not keep_audio:
            capture.discard()
    return load(folder)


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
