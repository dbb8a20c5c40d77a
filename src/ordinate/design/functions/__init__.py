"""The formula functions that give one column of numbers, or one category."""
