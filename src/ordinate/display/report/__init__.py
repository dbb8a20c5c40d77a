"""The HTML report: its page, and what each section says."""
