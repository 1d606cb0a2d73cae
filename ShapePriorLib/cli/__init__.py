"""The `shapeprior` command. Numerical libraries are imported only when a command runs, which keeps `--help` fast."""

from .program import main

__all__ = ["main"]
