"""From samples at any rate and level to a spectrogram in which noise looks the same everywhere."""

from stenella.dsp.spectrogram import power_spectrogram, prepare, working_rate

__all__ = ["power_spectrogram", "prepare", "working_rate"]
