"""Training of the bundled models and networks."""
