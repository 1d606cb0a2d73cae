"""Runs long library calls in a second process, so that Slicer's GUI thread stays responsive."""
