"""Finds the copies of rows, which must not vouch for each other when a fit is tuned or scored."""
