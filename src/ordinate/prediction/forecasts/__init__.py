"""Forecasts from a written formula, which feeds on its own predictions."""
