"""A solved model as inference sees it: θ, its likelihood and its levels."""
