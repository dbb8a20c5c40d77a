"""Whether a fit's assumptions hold, and which rows sway it."""
