"""The kinds of evidence that the fitting loop accepts."""
