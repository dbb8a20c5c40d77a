"""The ways to fit that only the scikit-learn estimators need."""
