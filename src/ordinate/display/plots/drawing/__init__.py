"""What every picture shares: its look, its labels, and the scales and ticks of its axes."""
