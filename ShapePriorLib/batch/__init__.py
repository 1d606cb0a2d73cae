"""Refining, completing and segmenting many files."""

from .files import complete_files, refine_files, segment_files

__all__ = ["complete_files", "refine_files", "segment_files"]
