"""Spans, workers, resuming and live input: runs the stages and commits their results."""
