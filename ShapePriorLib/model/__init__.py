"""The `Model` class, with its learning, loading and exports."""
