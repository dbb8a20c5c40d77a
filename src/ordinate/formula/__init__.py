"""Turns the text of a formula into terms. Nothing is ever evaluated as code."""
