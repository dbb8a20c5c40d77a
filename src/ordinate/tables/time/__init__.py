"""Rows in time order: the step of a time column, the sorting of a table, and its lagged columns."""
