"""The levels of the categories that have no columns: absorbed or random."""
