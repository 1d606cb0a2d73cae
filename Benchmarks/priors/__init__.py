"""The two papers' experiments, and the speed of the priors."""
