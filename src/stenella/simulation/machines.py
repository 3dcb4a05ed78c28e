"""Sounds that are mistaken for whistles: sonar, pingers, calibration tones, engines, modems and ringing noise.

The tonal ones are given as contours of kind `machine`, which are voiced like any other.
"""

import numpy as np
from scipy import fft

from stenella.records import Contour
from stenella.simulation.draws import log_uniform, smooth_noise
from stenella.simulation.shapes import scale_contour


def _pulse(start_s: float, duration_s: float, from_hz: float, to_hz: float, hyperbolic: bool = False) -> Contour:
    share = np.linspace(0, 1, max(round(duration_s / 0.002), 3))
    power = -1 if hyperbolic else 1
    freq_hz = (from_hz**power + share * (to_hz**power - from_hz**power)) ** power
    return Contour(start_s + share * duration_s, freq_hz, kind="machine")


def _repeated(pulses: list[Contour], rng: np.random.Generator, period_s: float, duration_s: float) -> list[Contour]:
    firsts_s = np.arange(rng.uniform(-0.3, min(period_s, 0.8 * duration_s)), duration_s, period_s)
    return [scale_contour(pulse, start_s=first_s + pulse.start_s) for first_s in firsts_s for pulse in pulses]


def sonar(rng: np.random.Generator, duration_s: float) -> list[Contour]:
    """Naval and fish-finding sonar: a few long tones and slow sweeps in a row, mostly at 2.5 to 9 kHz."""
    centre_hz = log_uniform(rng, 2500, 9000) if rng.random() < 0.85 else log_uniform(rng, 9000, 30_000)
    pulses, start_s = [], 0.0
    for _ in range(rng.integers(1, 5)):
        length_s, from_hz = log_uniform(rng, 0.1, 2), centre_hz * rng.uniform(0.88, 1.12)
        sweep = rng.choice([0, 0, 1, 1, -1]) * log_uniform(rng, 0.015, 0.25 if centre_hz < 6000 else 0.12)
        pulses.append(_pulse(start_s, length_s, from_hz, from_hz * (1 + sweep), rng.random() < 0.5))
        start_s += length_s + rng.choice([0, rng.uniform(0, 0.3)])
    return _repeated(pulses, rng, start_s + log_uniform(rng, 1, 20), duration_s)


def echosounder(rng: np.random.Generator, duration_s: float) -> list[Contour]:
    """Short pings or steep chirps."""
    from_hz = rng.choice([3500, 12_000, 18_000, 38_000, *[log_uniform(rng, 2200, 40_000)] * 4])
    to_hz = from_hz * (1 if rng.random() < 0.55 else rng.uniform(1.1, 1.8) ** rng.choice([1, 1, 1, -1]))
    ping = _pulse(0, log_uniform(rng, 0.004, 0.12), from_hz, to_hz, rng.random() < 0.3)
    return _repeated([ping], rng, log_uniform(rng, 0.3, 6), duration_s)


def pinger(rng: np.random.Generator, duration_s: float) -> list[Contour]:
    """Net pingers, beacons and modems: one tone or sweep over and over, or tones that hop."""
    length_s, from_hz = log_uniform(rng, 0.01, 0.5), log_uniform(rng, 2800, 40_000)
    if rng.random() < 0.3:
        hops_hz = from_hz * (1 + log_uniform(rng, 0.01, 0.06) * rng.integers(-3, 4, rng.integers(2, 12)))
        every_s = min(length_s, 0.1) * rng.choice([1, rng.uniform(1, 4)])
        pulses = [_pulse(at * every_s, min(length_s, 0.1), hz, hz) for at, hz in enumerate(hops_hz)]
    else:
        pulses = [_pulse(0, length_s, from_hz, from_hz * (1 if rng.random() < 0.7 else log_uniform(rng, 0.6, 1.7)))]
    return _repeated(pulses, rng, pulses[-1].end_s + log_uniform(rng, 0.25, 4), duration_s)


def calibration(rng: np.random.Generator, duration_s: float) -> list[Contour]:
    """The ladder of exact tones that some recorders play as a file starts, or a test sweep across the whole band."""
    if rng.random() < 0.25:
        ends_hz = (log_uniform(rng, 1000, 4000), log_uniform(rng, 13_000, 30_000))[:: rng.choice([1, 1, -1])]
        sweep = _pulse(0, log_uniform(rng, 0.8, 3), ends_hz[0], ends_hz[1])
        return _repeated([sweep], rng, sweep.end_s + log_uniform(rng, 0.2, 5), duration_s)
    length_s, count, start_s = log_uniform(rng, 0.06, 1), rng.integers(1, 12), rng.choice([0, duration_s / 3])
    first_hz = log_uniform(rng, 1000, 12_000)
    evenly = first_hz + log_uniform(rng, 500, 4000) * np.arange(count)
    tones_hz = evenly if rng.random() < 0.6 else first_hz * rng.uniform(1.2, 2) ** np.arange(count)
    every_s = length_s * rng.choice([1, rng.uniform(1, 2)])
    order = rng.choice([1, -1])
    return [_pulse(start_s + at * every_s, length_s, hz, hz) for at, hz in enumerate(tones_hz[::order]) if hz < 48_000]


def engine(rng: np.random.Generator, duration_s: float) -> list[Contour]:
    """A comb of lines that drift together, and come and go; or one or two lines from a gear or a propeller."""
    length_s = min(log_uniform(rng, 0.4, 8), duration_s)
    time_s = rng.uniform(-0.2, 1) * (duration_s - length_s) + np.arange(0, length_s, 0.004)
    pitch = log_uniform(rng, 0.0003, 0.015) * smooth_noise(rng, time_s, log_uniform(rng, 0.5, 4))
    pitch += log_uniform(rng, 0.0001, 0.003) * np.sin(2 * np.pi * rng.uniform(2, 15) * time_s)
    spacing_hz, lines = log_uniform(rng, 150, 3000), rng.choice([1, 2, *[int(rng.integers(3, 14))] * 4])
    first = max(round(log_uniform(rng, 2500, 16_000) / spacing_hz), 1)
    numbers = first + np.cumsum(rng.geometric(rng.uniform(0.4, 1) * min(spacing_hz / 500, 1), lines)) - 1
    return [Contour(time_s, number * spacing_hz * np.exp(pitch), kind="machine") for number in numbers]


MACHINES = (sonar, echosounder, pinger, calibration, engine)


def modem_preamble(rng: np.random.Generator, start_s: float, band_hz: tuple[float, float]) -> list[Contour]:
    """What wakes a modem's receiver before its data: perhaps a chirp across the band, then pilot tones together."""
    from_hz, to_hz = rng.permutation(band_hz)
    chirp = _pulse(start_s, log_uniform(rng, 0.02, 0.1), from_hz, to_hz)
    from_s, length_s = chirp.end_s + rng.uniform(0, 0.1), log_uniform(rng, 0.04, 0.25)
    pilots = [_pulse(from_s, length_s, hz, hz) for hz in np.linspace(*band_hz, rng.integers(2, 11))]
    return [chirp] * (rng.random() < 0.6) + pilots


def modem_packet(rng: np.random.Generator, count: int, rate_hz: float, band_hz: tuple[float, float]) -> np.ndarray:
    """An acoustic modem's or release's data: many tones in one band, keyed on and off at random (MFSK)."""
    size = 2 * round(log_uniform(rng, 0.002, 0.015) * rate_hz)  # samples in a symbol
    freq_hz = fft.rfftfreq(size, 1 / rate_hz)
    band = (freq_hz > band_hz[0]) & (freq_hz < band_hz[1])
    keyed = rng.random((count // size + 1, len(band))) < rng.choice([1, 0.25, 0.25, 0.06])
    gains = np.exp(rng.uniform(0, 0.7) * smooth_noise(rng, freq_hz, 600) + 2j * np.pi * rng.random(keyed.shape))
    wave = fft.irfft(band * keyed * gains).ravel()[:count]
    wave = np.tanh(wave / (wave.std() + 1e-12) * log_uniform(rng, 0.05, 1))  # The transducer distorts.
    return (wave / (wave.std() + 1e-12)).astype(np.float32)


def ringing_noise(rng: np.random.Generator, count: int, rate_hz: float) -> np.ndarray:
    """Noise through resonances, as from a diver's regulator, a mooring or a blast: bands, but no tones."""
    size = fft.next_fast_len(count, real=True)
    freq_hz = fft.rfftfreq(size, 1 / rate_hz)
    grid_hz = np.arange(0, rate_hz / 2 + 50, 25.0)
    shape_db = rng.uniform(3, 9) * smooth_noise(rng, grid_hz, log_uniform(rng, 250, 2500))
    shape_db += 8 * smooth_noise(rng, grid_hz, 8000)
    spectrum = rng.standard_normal(2 * len(freq_hz), np.float32).view(np.complex64)
    noise = fft.irfft(spectrum * np.interp(freq_hz, grid_hz, 10 ** (shape_db / 20)).astype(np.float32), size)[:count]
    share = np.linspace(0, 1, count, dtype=np.float32)
    envelope = np.exp(-5 * share) if rng.random() < 0.5 else np.minimum(np.minimum(share, 1 - share) * 12, 1)
    return noise / noise.std() * envelope
