"""The average prediction along one column or two: how it is worked out, and how it is drawn."""
