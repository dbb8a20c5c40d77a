"""Maps work over a table's batches and adds up the results, in threads or on a cluster."""
