"""Ranks whole columns by how far each moves the prediction."""
