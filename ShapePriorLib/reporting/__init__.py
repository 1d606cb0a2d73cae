"""Figures, text summaries and the HTML report."""
