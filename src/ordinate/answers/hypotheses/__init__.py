"""Tests of terms, of equations and between models."""
