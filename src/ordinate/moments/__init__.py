"""The weighted cross-products of rows: the value that adds."""
