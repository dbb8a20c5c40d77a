"""What absorbed categories add to the moments, and how their levels are taken out of the columns."""
