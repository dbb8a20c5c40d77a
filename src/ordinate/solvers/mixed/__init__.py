"""The linear algebra of random effects, which both their fit and their tests need."""
