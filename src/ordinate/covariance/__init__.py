"""The sandwich, and its meats."""
