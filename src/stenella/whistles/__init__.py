"""From one hydrophone's spectrogram to whistle contours."""

from stenella.whistles.measurements import MEASUREMENTS, measure
from stenella.whistles.tracer import find_contours, trace

__all__ = ["MEASUREMENTS", "find_contours", "measure", "trace"]
