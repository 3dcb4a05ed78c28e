"""From delays to positions and tracks, on arrays of numbers."""

from stenella.positions.solver import Fit, fit_arrivals

__all__ = ["Fit", "fit_arrivals"]
