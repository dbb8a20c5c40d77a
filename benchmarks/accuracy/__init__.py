"""Errors and intervals on certified problems and on public tables."""
