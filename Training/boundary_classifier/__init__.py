"""Train the boundary classifier on synthetic faults: `python -m Training.boundary_classifier`. It needs torch."""
