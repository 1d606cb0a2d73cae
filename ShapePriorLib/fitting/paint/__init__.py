"""Interpreting any paint as sections of the organ. `reading.py` is the entry point."""
