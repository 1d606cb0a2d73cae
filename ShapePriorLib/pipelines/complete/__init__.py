"""Completing an organ from partial paint."""
