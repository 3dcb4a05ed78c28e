"""One labelled GM-PHD filter and one smoother, for any linear Gaussian model: contours, delays and animals."""

from stenella.tracking.gmphd import Estimates, Reduction, track
from stenella.tracking.models import LinearModel, constant_velocity
from stenella.tracking.smoother import smooth

__all__ = ["Estimates", "LinearModel", "Reduction", "constant_velocity", "smooth", "track"]
