"""Statistical shape priors, all implementing the interface in `base`."""
