"""The fitting loop, the evidence that drives it, and the preprocessing of masks and painted slices."""
