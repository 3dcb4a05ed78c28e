"""A waveform whose spectrogram has a given magnitude (section 3.4.2.2 of the thesis)."""

import numpy as np
from scipy import fft, sparse

from stenella.dsp import hann, istft, stft


def griffin_lim(magnitude: sparse.coo_array, guess: np.ndarray, hop: int, iterations: int = 32) -> np.ndarray:
    """Griffin and Lim's iteration, from a first `guess` of `hop` samples for each step between frames.

    `magnitude` is (frame, bin) for Hann frames centred on every multiple of `hop`, which divides their length. Each
    round gives the guess's spectrogram that magnitude (equation 3.3), and takes the waveform nearest to the result in
    least squares, sum(w g) / sum(w²) (equation 3.4). Only the cells that are not zero need a phase.
    """
    count, size = magnitude.shape[0], 2 * (magnitude.shape[1] - 1)
    window = hann(size)
    inside = slice(size // 2, size // 2 + (count - 1) * hop)
    gain = 1 / istft(np.tile(fft.rfft(window), (count, 1)), hop, window)[inside]
    wave = np.zeros((count - 1) * hop + size, np.float32)
    wave[inside] = guess
    cells, wanted = magnitude.coords, np.zeros(magnitude.shape, np.complex64)
    for _ in range(iterations):
        spectra = stft(wave, window, hop)
        wanted[cells] = magnitude.data * np.exp(1j * np.angle(spectra[cells]))
        wave[inside] = istft(wanted, hop, window)[inside] * gain
    return wave[inside]
