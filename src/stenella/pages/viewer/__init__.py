"""`stenella view`: a web app, on this computer only, to browse, hear and review a results folder."""

from stenella.pages.viewer.server import Viewer, view

__all__ = ["Viewer", "view"]
