"""A prior for each term, chosen by the evidence."""
