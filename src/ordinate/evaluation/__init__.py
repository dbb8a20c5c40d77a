"""Splits and folds, and the scores of held-out rows."""
