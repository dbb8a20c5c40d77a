"""Delimited text and sheets, whose cells have no types and whose header has to be found."""
