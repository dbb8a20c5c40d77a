"""The frozen fitted model: its tables, summary, predictions, file and SQL."""
