"""Voxel grids, surfaces and contours, and their alignment, in LPS millimetres."""
