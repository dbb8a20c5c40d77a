"""Reweighted least squares, for Huber's loss and any like it."""
