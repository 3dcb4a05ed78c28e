"""From one hydrophone's spectrogram to whistle contours."""

from stenella.whistles.ahmed import Ahmed
from stenella.whistles.measurements import MEASUREMENTS, measure
from stenella.whistles.peaks import track_peaks
from stenella.whistles.tracer import confident_contours, find_contours, find_contours_and_hints, trace

__all__ = [
    "MEASUREMENTS",
    "Ahmed",
    "confident_contours",
    "find_contours",
    "find_contours_and_hints",
    "measure",
    "trace",
    "track_peaks",
]
