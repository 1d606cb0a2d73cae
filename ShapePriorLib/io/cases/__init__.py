"""Finding cases, selecting their labels, and pairing them with scans and landmarks."""
