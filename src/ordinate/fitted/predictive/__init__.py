"""What a fit keeps in order to say how far a prediction may be off, and when to doubt it."""
