"""Segmenting an organ from an image alone."""
