"""Fakes of what the desktop application provides to a module, built on slicer-core and PySide6. Not shipped."""
