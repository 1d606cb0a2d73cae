"""The boundary appearance model of a user's cohort, and the image search that uses it."""
