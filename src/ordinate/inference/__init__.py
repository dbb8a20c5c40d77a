"""Errors, tests, intervals and diagnostics of a solved model."""
