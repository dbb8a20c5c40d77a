"""Formula + batch → rows of numbers, with the state that is learned from the data."""
