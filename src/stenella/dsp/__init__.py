"""From samples at any rate and level to a spectrogram in which noise looks the same everywhere."""

from stenella.dsp.runs import best_run
from stenella.dsp.spectrogram import hann, istft, power_spectrogram, prepare, stft, working_rate

__all__ = ["best_run", "hann", "istft", "power_spectrogram", "prepare", "stft", "working_rate"]
