"""The formula functions that give several columns."""
