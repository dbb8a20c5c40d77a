"""Tables for a paper: which rows they have, what the cells say, and the text of each format."""
