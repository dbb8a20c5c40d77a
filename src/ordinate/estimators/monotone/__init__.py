"""Keeps the prediction rising, or falling, in some columns."""
