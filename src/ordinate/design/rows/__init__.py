"""Which rows a fit uses and in what order, with the columns that a table computes for that."""
