"""The time of a table's rows: which column it is, and how its trend carries on."""
