"""Accuracy of refinement, completion and segmentation on real organs, measured through the public API only.

Arrays are indexed [z, y, x]. Each `spacing` is in the same order, in millimetres.
"""
