"""Means, slopes and explanations: questions that are put to a fit as contrasts."""
