"""Turns any source of rows into batches of typed columns."""
