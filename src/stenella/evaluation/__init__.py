"""Scores against known truth, and comparisons between methods."""
