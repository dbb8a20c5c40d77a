"""The pictures that `ordinate.plots` offers, and what they share."""
