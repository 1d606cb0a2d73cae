"""Measuring how often the CT network is right, to calibrate the confidence of its corrections."""
