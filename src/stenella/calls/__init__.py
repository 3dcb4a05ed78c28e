"""From each hydrophone's contours to calls: one for each sound, with its delays on every pair that heard it."""

from stenella.calls.association import find_calls

__all__ = ["find_calls"]
