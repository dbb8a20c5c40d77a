"""Reweighted least squares: one loop, for the families, and for Huber's loss and any like it."""
