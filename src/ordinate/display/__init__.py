"""Pictures, the HTML report and exported tables."""
