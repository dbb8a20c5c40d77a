"""Runs a fitted model over rows: opens them with the types of training, and streams what comes out."""
