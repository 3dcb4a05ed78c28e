"""report.html, and the drawing code that it shares with the viewer."""

from stenella.pages.report.page import write_report

__all__ = ["write_report"]
