"""How `--auto` chooses its terms."""
