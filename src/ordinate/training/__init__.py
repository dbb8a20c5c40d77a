"""Fitting, evaluating, tuning, updating and merging: chooses the passes and the solver."""
