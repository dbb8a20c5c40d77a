"""One file for each method: functions of moments, or of rows that are handed to them."""
