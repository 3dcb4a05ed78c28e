"""`stenella view`: a web app, on this computer only, to browse, hear, review and correct a results folder."""

from stenella.pages.viewer.server import Viewer

__all__ = ["Viewer"]


def view(results, *, port=0, browser=True):  # type: ignore[no-untyped-def]
    import importlib

    return importlib.import_module("stenella.pipeline.review").view(results, port=port, browser=browser)
