"""Differences between means or slopes, and the adjustments for making several."""
