"""Slicer's translation function. The scene layer also runs on slicer-core, which has no translations."""

try:
    from slicer.i18n import tr as _
except ImportError:
    _ = str

__all__ = ["_"]
