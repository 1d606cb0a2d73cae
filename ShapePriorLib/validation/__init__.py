"""Checking that a mask shows the model's organ, in the correct orientation and at a plausible scale."""
