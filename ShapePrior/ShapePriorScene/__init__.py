"""Conversion between MRML nodes and the library's values. This package does not use Qt."""
