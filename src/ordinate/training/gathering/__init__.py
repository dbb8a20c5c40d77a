"""The main pass."""
