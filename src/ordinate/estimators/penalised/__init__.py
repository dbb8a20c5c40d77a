"""Ridge, the lasso, bounds and the conjugate posterior."""
