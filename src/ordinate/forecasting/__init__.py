"""Forecasts: the latest periods of each series, their paths into the future, and the errors at each step."""
