"""Training the boundary appearance model from surfaces and their scans."""
