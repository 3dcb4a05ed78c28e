"""Other tools' files, in and out."""

from stenella.exchange.reading import read_contours, read_marks

__all__ = ["read_contours", "read_marks"]
