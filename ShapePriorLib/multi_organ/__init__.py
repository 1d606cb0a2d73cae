"""Refining, completing and segmenting several organs of one label map. Start at `organ_set.py`."""
