"""Reads what users know of a deployment: the array file, a ship's track, a sound-speed profile and clock checks."""

from stenella.deployment.array import Wiring, read_wiring
from stenella.deployment.gps import Fixes, read_fixes
from stenella.deployment.site import read_site

__all__ = ["Fixes", "Wiring", "read_fixes", "read_site", "read_wiring"]
