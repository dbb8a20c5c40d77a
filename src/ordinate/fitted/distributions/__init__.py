"""The distributions of new rows' responses, a small class for each kind."""
