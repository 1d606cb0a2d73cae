"""One package for each operation of a model. Each is read from its `pipeline.py`."""
