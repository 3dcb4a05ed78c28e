"""Trace one hydrophone's contours, by the method that the settings name."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from stenella import dsp
from stenella.errors import StenellaError
from stenella.records import Channel, Contour, main_contour
from stenella.settings.run import checked
from stenella.settings.tracing import MIN_CONFIDENCE, PRESETS, Preset, Tracer, Tracing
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
    min_confidence: float = MIN_CONFIDENCE,
) -> list[Contour]:
    """The contours in one channel of audio that fits in memory. For files and tables, use `stenella.run`."""
    samples = np.squeeze(audio)
    if samples.ndim != 1 or not np.isfinite(samples).all():
        raise StenellaError(f"Give one channel of finite samples; this has shape {np.shape(audio)} or holds NaN.")
    tracing = checked(Tracing, preset=preset, band=band, tracer=tracer, model=model, min_confidence=min_confidence)
    return confident_contours(find_contours(dsp.prepare(samples, rate_hz, tracing.scale), tracing), min_confidence)


def confident_contours(contours: list[Contour], min_confidence: float) -> list[Contour]:
    """The contours of the calls whose main contour has at least this confidence."""
    kept = [at for at in range(len(contours)) if contours[main_contour(contours, at)].confidence >= min_confidence]
    return renumbered(contours, kept)


def renumbered(contours: list[Contour], kept: list[int]) -> list[Contour]:
    """The contours at these indices, with their links made to point into the new list."""
    index: dict[int | None, int] = {old: new for new, old in enumerate(kept)}
    chosen = (contours[at] for at in kept)
    return [replace(each, harmonic_of=index.get(each.harmonic_of), part_of=index.get(each.part_of)) for each in chosen]


def find_contours(channel: Channel, tracing: Tracing) -> list[Contour]:
    """The contours of every call and machine, down to a confidence of 0.25 whatever `tracing.min_confidence` is."""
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
