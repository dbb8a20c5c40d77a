"""Coverage, size and power, where the truth is known."""
