"""Trace one hydrophone's contours, by the method that the settings name."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from stenella import dsp
from stenella.errors import StenellaError
from stenella.records import Channel, Contour
from stenella.settings.run import checked
from stenella.settings.tracing import PRESETS, Preset, Tracer, Tracing
from stenella.whistles import learned
from stenella.whistles.ahmed import Ahmed, spectral_peaks
from stenella.whistles.hints import hints_among
from stenella.whistles.peaks import track_peaks


def trace(
    audio: np.ndarray,
    rate_hz: float,
    *,
    preset: Preset | None = None,
    band: tuple[float, float] | None = None,
    tracer: Tracer = "default",
    model: Path | str | None = None,
) -> list[Contour]:
    """The contours in one channel of audio that fits in memory. For files and tables, use `stenella.run`."""
    samples = np.squeeze(audio)
    if samples.ndim != 1 or not np.isfinite(samples).all():
        raise StenellaError(f"Give one channel of finite samples; this has shape {np.shape(audio)} or holds NaN.")
    tracing = checked(Tracing, preset=preset, band=band, tracer=tracer, model=model)
    return find_contours(dsp.prepare(samples, rate_hz, tracing.scale), tracing)


def find_contours(channel: Channel, tracing: Tracing) -> list[Contour]:
    """Whistles and machines, in order of their start."""
    if tracing.tracer == "default":
        return learned.trace_channel(channel, tracing.scale, tracing.model or learned.SHIPPED)[0]
    table = Ahmed(band_hz=channel.band_hz) if tracing.scale != PRESETS["dolphin"] else Ahmed()
    contours = track_peaks(*spectral_peaks(channel), hop_s=channel.hop_s, method=table)
    return [replace(each, snr_db=channel.snr_db_at(each.time_s, each.freq_hz)) for each in contours]


def find_contours_and_hints(channel: Channel, tracing: Tracing) -> tuple[list[Contour], list[Contour]]:
    """The same contours, and doubtful ridges for `calls.find_calls` to seek on an array's other hydrophones."""
    if tracing.tracer != "default":
        return find_contours(channel, tracing), []
    contours, tracked = learned.trace_channel(channel, tracing.scale, tracing.model or learned.SHIPPED)
    return contours, hints_among(tracked, channel)
