"""Predictions, their intervals and notes, and their scores."""
