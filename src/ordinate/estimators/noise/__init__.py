"""Gaussian noise whose log σ is linear in a formula, fitted together with θ."""
