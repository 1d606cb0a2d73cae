"""Cohort analysis: checking masks, evaluating models, and comparing groups."""
