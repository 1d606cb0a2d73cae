"""The cohort tools on real organs."""
