"""Teach the tracer."""
