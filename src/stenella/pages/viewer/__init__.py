"""`stenella view`: a web app, on this computer only, to browse, hear, review and correct a results folder."""

from stenella.pages.viewer.server import Viewer

__all__ = ["Viewer"]
