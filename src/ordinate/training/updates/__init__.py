"""`update` and `merge`."""
