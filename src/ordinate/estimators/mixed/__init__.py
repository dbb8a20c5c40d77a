"""Mixed models: the covariances of random effects, by REML."""
