"""How `--target` makes a formula and states its error."""
