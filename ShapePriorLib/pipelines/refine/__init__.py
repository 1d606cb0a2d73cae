"""Finding and correcting the faults of a whole segmentation."""
