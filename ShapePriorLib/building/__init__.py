"""Building a model from cases: correspondence, screening, normalisation and learning, in one pipeline."""
